use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{Disk, Error, FileName, Folder, Form, MemoryDisk, Store, Survey};

use crate::{Count, HOUR, LASTING, START, age, fill, fill_mixed, mixed_retention, small_segments};

/// A store that was killed, and has segments of every form.
async fn killed() -> MemoryDisk {
    let (disk, clock) = (MemoryDisk::default(), Clock::manual(START));
    let store = Store::open(Arc::new(disk.clone()), small_segments(), clock.clone()).await.unwrap();
    fill(&store, 6).await;
    fill_mixed(&store, 1).await;
    age(&store, &clock, 6 * HOUR, &mixed_retention()).await;
    fill(&store, 3).await;
    disk.after_kill()
}

#[tokio::test]
async fn a_survey_says_what_a_start_would_find_and_writes_nothing() {
    let disk = killed().await;
    let survey = Survey::<Count>::of(Arc::new(disk.clone())).unwrap();
    let mut forms: Vec<_> = survey.segments.iter().map(|segment| segment.form).collect();
    forms.dedup();
    assert_eq!(forms, [Form::Empty, Form::Thinned, Form::Whole]);
    assert_eq!((survey.state.unwrap().0, &survey.queues[&LASTING]), (19, &(0..1)));

    let findings = Survey::<Count>::verify(Arc::new(disk.clone()), |_, _| ()).unwrap();
    assert_eq!((findings.records, findings.faults.len(), disk.steps()), (4, 0, 0));
}

#[tokio::test]
async fn verifying_names_every_segment_with_a_wrong_byte_and_notices_a_missing_one() {
    let sound = killed().await;
    let faults = |disk| Survey::<Count>::verify(Arc::new(disk), |_, _| ()).unwrap().faults;
    let segments = sound.files(Folder::Log);
    for &name in &segments[..segments.len() - 1] {
        let length = sound.tamper(name, |file| file.len()).unwrap();
        for byte in (0..length).step_by(97).chain(length - 20..length) {
            let disk = sound.after_kill();
            disk.tamper(name, |file| file[byte] ^= 16).unwrap();
            let faults = faults(disk);
            let is_named =
                matches!(&faults[..], [Error::Damaged { path, .. }] if *path == sound.path(name));
            assert!(is_named, "{name}, byte {byte}: {faults:?}");
        }
        let disk = sound.after_kill();
        disk.remove(name).unwrap();
        assert!(faults(disk)[0].to_string().contains("missing"), "{name}");
    }
    let disk = sound.after_kill();
    disk.remove(FileName::Checkpoint).unwrap();
    assert!(faults(disk).is_empty());
}

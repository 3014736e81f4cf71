//! Runs the target named in `FUZZ_TARGET` under libFuzzer, in the current directory.
//!
//! A panic, or an input that takes too much heap or time, is a finding. The first of each is saved
//! in `findings/` and the run goes on, so that one fault does not hide those behind it.

#![no_main]

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeSet;
use std::ffi::c_long;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, panic, process};

use fuzz::{TARGETS, Target};
use libfuzzer_sys::{Corpus, fuzz_target};

/// Of processor time, since a busy machine stretches the other kind.
const MOST_MICROSECONDS: c_long = 5_000_000;

unsafe extern "C" {
    // SAFETY: this is its signature in C, and it takes no arguments.
    safe fn clock() -> c_long;
}

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    })
});

/// Where it happened, and what. A task's panic is seen here, though its runtime catches it.
static FAULT: Mutex<Option<(String, String)>> = Mutex::new(None);
static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fuzz_target!(init: prepare(), |input: &[u8]| -> Corpus { try_input(input) });

fn prepare() {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("there is a `corpus` folder");
    }
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!("{}:{}", at.file(), at.line()));
        note(&place.unwrap_or_default(), panic.payload_as_str().unwrap_or_default().into());
    }));
}

fn note(place: &str, what: String) {
    FAULT.lock().unwrap().get_or_insert((place.into(), what));
}

fn try_input(input: &[u8]) -> Corpus {
    let (started, before) = (clock(), HEAP.load(Relaxed));
    PEAK.store(before, Relaxed);
    drop(panic::catch_unwind(|| (TARGET.run)(input)));
    let (time, heap) = (clock() - started, PEAK.load(Relaxed) - before);
    if time > MOST_MICROSECONDS {
        note("time", format!("it took {time} µs"));
    }
    if heap > TARGET.heap_bytes {
        note("heap", format!("it took {heap} bytes"));
    }

    let Some((place, what)) = FAULT.lock().unwrap().take() else { return Corpus::Keep };
    if KNOWN.lock().unwrap().insert(place.clone()) {
        let file = format!("findings/{}", place.replace(['/', ':'], "-"));
        eprintln!("FINDING {place}: {what:.300}");
        fs::write(file, input).expect("there is a `findings` folder");
    }
    Corpus::Reject
}

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HEAP.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that it needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

//! The number by which a controller knows one copy of a log.

use std::sync::Arc;

use bytes::Buf;

use crate::disk::{Access, Disk, Draft, FileName, Folder};
use crate::error::Result;
use crate::files::{Files, Wait};
use crate::format::Salt;

/// A random number that is kept beside the log, and so is lost with it. With `renew`, or if there
/// is no sound one, a new one is made.
pub async fn identity(disk: Arc<dyn Disk>, renew: bool) -> Result<u64> {
    let files = Files::new(disk.clone());
    let provide = move || {
        let mut bytes = [0; 12];
        match files.open(FileName::Identity, Access::Buffered) {
            Err(error) if error.is(std::io::ErrorKind::NotFound) => {}
            file => file?.read(&mut bytes, 0, Wait::AsNeeded)?,
        }
        if renew || !Salt(0).verifies(0, &bytes) {
            fastrand::fill(&mut bytes);
            Salt(0).sign(0, &mut bytes);
            files.replace(Draft::Segment, FileName::Identity, &bytes)?;
        }
        files.sync_folder(Folder::Log)?;
        Ok((&bytes[4..]).get_u64_le())
    };
    Files::new(disk).spawn(provide).await
}

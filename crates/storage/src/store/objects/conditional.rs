//! Writes that succeed only if an object is as it was last seen.

use std::io;
use std::time::SystemTime;

use bytes::Bytes;
use launcher_model::Location;
use object_store::{Error, ObjectStoreExt, PutMode, UpdateVersion};

use super::{Bucket, explain, key_of, wait};
use crate::unless_missing;

/// The name of the object that [`Bucket::probe`] briefly puts in an output starts with this.
pub const PROBE: &str = "_launcher-probe-";

/// A small object as it was read.
pub struct Versioned {
    pub content: Bytes,
    pub written_at: SystemTime,
    version: UpdateVersion,
}

impl Bucket {
    pub fn read_versioned(&self, file: &Location) -> io::Result<Option<Versioned>> {
        let key = key_of(file)?;
        let read = async {
            let found = self.api.get(&key).await?;
            let written_at = found.meta.last_modified.into();
            let version =
                UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Versioned { content: found.bytes().await?, written_at, version })
        };
        unless_missing(wait(read).map_err(explain))
    }

    /// Returns false, and writes nothing, if the object is not as `expected`. `None` expects that there is no object.
    pub fn write_if(
        &self,
        file: &Location,
        content: Bytes,
        expected: Option<&Versioned>,
    ) -> io::Result<bool> {
        let key = key_of(file)?;
        let mode = expected.map_or(PutMode::Create, |object| PutMode::Update(object.version.clone()));
        match wait(self.api.put_opts(&key, content.clone().into(), mode.into())) {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. } | Error::NotFound { .. }) => {
                Ok(false)
            }
            // The user has turned conditions off.
            Err(Error::NotImplemented { .. }) => {
                wait(self.api.put(&key, content.into())).map(|_| true).map_err(explain)
            }
            Err(error) => Err(explain(error)),
        }
    }

    /// Writes and deletes an object in the folder, and makes sure that the store heeds conditions.
    pub fn probe(&self, folder: &Location) -> io::Result<()> {
        let key = key_of(&folder.join(&format!("{PROBE}{:x}", fastrand::u64(..))))?;
        wait(self.api.put(&key, Bytes::new().into())).map_err(explain)?;
        let again = wait(self.api.put_opts(&key, Bytes::new().into(), PutMode::Create.into()));
        wait(self.api.delete(&key)).map_err(explain)?;
        let cause = match again {
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. } | Error::NotImplemented { .. }) => {
                return Ok(());
            }
            Err(error) => format!("refuses a conditional write ({})", explain(error)),
            Ok(_) => "ignores the condition of a write".to_owned(),
        };
        Err(io::Error::other(format!(
            "the store {cause}, so two jobs could mix their output; if only one writes there at a time, set AWS_CONDITIONAL_PUT=disabled"
        )))
    }
}

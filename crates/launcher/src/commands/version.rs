//! `launcher version` prints this launcher's version.

use launcher_deployer::Error;
use launcher_platform::version::VERSION;

use crate::arguments::Format;
use crate::exit::Exit;
use crate::output::print;

pub fn version(format: Format) -> Result<Exit, Error> {
    if format.is_document() {
        format.print(serde_json::json!({"version": VERSION}))?;
    } else {
        print(format!("launcher {VERSION}\n"))?;
    }
    Ok(Exit::Success)
}

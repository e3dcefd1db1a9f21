//! Picks one attempt's lines out of its job's log, for the page.

use launcher_deployer::Error;
use launcher_model::{LogLine, Problem, text};
use launcher_ui::{AttemptLog, AttemptName};

use crate::lookup::FoundJob;
use crate::task_log::{LineSink, LogReader};

/// It needs no bound of its own, since an attempt's log is cut as it is written.
struct Collector {
    stage: String,
    wanted: AttemptName,
    text: String,
}

impl LineSink for Collector {
    async fn take(&mut self, line: &LogLine) -> Result<(), Error> {
        if line.stage == self.stage && line.task == self.wanted.task && line.attempt == self.wanted.attempt {
            self.text += &text::printable(&line.text);
            self.text.push('\n');
        }
        Ok(())
    }
}

pub async fn read(found: &FoundJob, wanted: AttemptName) -> Result<AttemptLog, Error> {
    let Some(stage) = found.record.status.stages.get(wanted.stage) else {
        return Err(Error::Usage(Problem::new("the job has no such stage")));
    };
    let mut reader = LogReader::new(Collector { stage: stage.name.clone(), wanted, text: String::new() });
    let unread_history = reader.read_history(found).await?;
    reader.read_rest(found.client.as_ref(), &found.record).await?;
    let missing = reader.missing_lines(&found.record);
    let remark = if let Some(problem) = unread_history {
        Some(format!("Only the end of the job's log could be read: {}.", problem.to_reason()))
    } else if missing == 0 {
        None
    } else {
        let advice =
            if found.has_log_only_in_pods() { " Set history.dir to keep a job's whole log." } else { "" };
        Some(format!(
            "The job's log lacks {}, which may be this task's.{advice}",
            text::count(missing as usize, "line")
        ))
    };
    Ok(AttemptLog { text: reader.sink.text, remark })
}

//! A job's exported page.

use serde_json::Value;

use super::{User, sorted};

pub struct Page(pub String);

impl User {
    /// `line` is the id, and any options.
    pub fn page(&self, line: &str) -> Page {
        self.launcher(&format!("ui {line} --export page.html")).exits(0);
        Page(std::fs::read_to_string(self.path("page.html")).unwrap())
    }
}

impl Page {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no `{text}` in:\n{}", self.0.split_once("<main>").unwrap().1);
        self
    }

    /// The bars of the timeline, such as `a 0 1 failed` for stage, task, attempt and outcome.
    pub fn attempts(&self) -> Vec<String> {
        let data = self.0.split_once(r#"<script id="timeline-data""#).unwrap().1.split_once('>').unwrap().1;
        let data: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
        let items = |list: &Value| list.as_array().unwrap().clone();
        let rows = items(&data["lanes"]).into_iter().flat_map(|lane| items(&lane["rows"]));
        sorted(rows.flat_map(|row| items(&row)).map(|bar| {
            let outcome = ["succeeded", "running", "failed", "lost", "stopped", "unknown"]
                [bar[5].as_u64().unwrap() as usize];
            let stage = data["stages"][bar[2].as_u64().unwrap() as usize].as_str().unwrap();
            format!("{stage} {} {} {outcome}", bar[3], bar[4])
        }))
    }
}

//! A job's status as the document that `-o json` and `-o yaml` print.

use jiff::Timestamp;
use launcher_model::{Event, Record, StageState, TimedEvent};
use serde_json::{Value, json};

pub fn status(record: &Record) -> Value {
    let mut document = json!(record.status);
    document["params"] = json!(record.params);
    document["outputs"] = json!(record.outputs);
    let paces = record.paces(Timestamp::now());
    for (index, (stage, pace)) in record.status.stages.iter().zip(paces).enumerate() {
        let mut transitions =
            record.events.since(0).iter().filter_map(|TimedEvent { time, event, .. }| match event {
                Event::Stage { stage: name, state, .. } if *name == stage.name => Some((*time, *state)),
                _ => None,
            });
        let started_at =
            transitions.clone().find(|&(_, state)| state == StageState::Running).map(|(time, _)| time);
        let has_ended =
            matches!(stage.state, StageState::Finished | StageState::Failed | StageState::Canceled);
        let ended_at = if has_ended { transitions.next_back().map(|(time, _)| time) } else { None };
        let shown = &mut document["stages"][index];
        shown["startedAt"] = json!(started_at);
        shown["endedAt"] = json!(ended_at);
        shown["durationMs"] = json!(pace.time.as_millis() as u64);
        shown["usage"] = json!(pace.usage);
    }
    document
}

//! A Flink job that ends by itself.

use serde_json::Value;

use super::job_id;
use crate::support::{User, random_text};

#[test]
fn a_batch_word_count_gives_the_right_output_and_flink_s_lines() {
    let ((user, shared), text) = (User::with_flink(), random_text(9, 2_000));
    user.write("in.txt", &text);
    user.copy("in.txt", &format!("{shared}/in"));
    // On Kubernetes only the end of the log would outlast the job.
    user.configure(&format!("history.dir: {shared}/history\n"));
    let run = user
        .launcher(&format!("run -p 2 -ys 2 -C words.jar job.jar --input {shared}/in --output {shared}/out"))
        .exits(0);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let id = job_id(&run.stdout());
    assert!(run.stdout().contains(&format!(
        "\nProgram execution finished\nJob with JobID {id} has finished.\nJob Runtime: "
    )));

    let status = user.status(&id);
    let shape = |stage: &Value| format!("{} {} {}", stage["kind"], stage["parents"], stage["state"]);
    let stages = status["stages"].as_array().unwrap();
    assert_eq!(
        stages[..2].iter().map(shape).collect::<Vec<_>>(),
        [r#""ShuffleMap" [] "FINISHED""#, r#""ShuffleMap" [0] "FINISHED""#]
    );
    assert_eq!(
        (&status["name"], &stages[0]["name"]),
        (&"word count".into(), &"Source: lines -> Flat Map".into())
    );
    assert!(user.launcher(&format!("logs {id}")).stdout().contains("[jobmanager 0] main has ended\n"));
    user.place.await_released(&id);

    user.assert_counts(&format!("{shared}/out"), &text);
}

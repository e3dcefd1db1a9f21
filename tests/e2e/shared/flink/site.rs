//! A site's own configuration and class path, and application mode.

use super::job_id;
use crate::support::User;

/// Only the whole suites run what takes long.
mod slow {
    use super::*;

    #[test]
    fn an_application_executes_two_jobs_with_the_site_s_flags_memory_and_resources() {
        let (mut user, shared) = User::with_flink();
        user.configure(&format!("history.dir: {shared}/history\n"));
        user.write("resources/app.properties", "shipped file");
        // Java 17 needs what Flink's stock file opens, and this file takes that one's place.
        let opens = "-XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED";
        let lines = [
            &format!("env.java.opts: \"{opens} -Done=1\""),
            "env.java.opts.taskmanager: \"-Dtwo=2 -Dthree=3\"",
            "taskmanager.memory.flink.size: 1000m",
            "jobmanager.memory.heap.size: 500m",
            "task.cancellation.timeout: 0",
            "heartbeat.timeout: 3 min",
        ];
        user.write("site/flink-conf.yaml", lines.join("\r\n"));
        user.variables.push(("FLINK_CONF_DIR", user.path("site").into()));
        user.variables.push(("FLINK_HOME", super::super::tools().join("home").into()));
        let own = std::fs::read_to_string(user.path("../conf/config.yaml")).unwrap();
        user.write(
            "../conf/config.yaml",
            own.lines().filter(|line| !line.contains("memory")).collect::<Vec<_>>().join("\n"),
        );

        let run = user.launcher("run-application -yt resources -C words.jar -c Twice job.jar").exits(0);
        let id = job_id(&run.stdout());
        user.launcher(&format!("logs {id}"))
            .shows("first found 1 2 shipped")
            .shows("second found 1 2 shipped");
        let stages = user.status(&id)["stages"].take();
        let names: Vec<_> =
            stages.as_array().unwrap().iter().map(|stage| stage["name"].as_str().unwrap()).collect();
        assert!(
            matches!(names[..], [one, two] if one.contains("first") && two.contains("second")),
            "{names:?}"
        );
    }
}

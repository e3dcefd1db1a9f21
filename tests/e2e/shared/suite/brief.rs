//! Tasks that are so brief that they wait in line at their TaskManager.

use crate::support::User;

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

#[test]
fn each_starts_in_clean_folders_whatever_the_one_before_left() {
    let user = User::with_job(
        r#"
stages:
  a:
    parallelism: 400
    retries: 0
    write: out
    run:
      - sh
      - -ec
      - |
        [ "$(echo * "$LAUNCHER_OUTPUT"/* ../*)" = "* $LAUNCHER_OUTPUT/* ../output ../work" ]
        case $LAUNCHER_TASK in
          *3) : >left ;;
          *6) : >../left ;;
          *9) : >"$LAUNCHER_OUTPUT/$LAUNCHER_TASK" ;;
        esac
        echo $LAUNCHER_TASK"#,
    );
    user.launcher("run job.yaml").exits(0);
    assert_eq!(String::from_utf8(user.parts("out")).unwrap(), numbers(400));
    assert_eq!(user.names_in("out").len(), 400 + 40 + 1);
}

#[test]
fn each_counts_once_through_the_loss_of_a_task_manager_and_of_the_job_manager() {
    let user = User::with_job(
        r#"
stages:
  a:
    parallelism: 3000
    retries: 0
    run:
      - sh
      - -c
      - |
        case $LAUNCHER_TASK.$LAUNCHER_ATTEMPT in
          300.0) echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600 ;;
          1000.*) echo well on the way >&2 ;;
          2999.*) sleep 3 ;;
        esac
        echo $LAUNCHER_TASK"#,
    );
    let run = user.start("run --id j job.yaml");
    user.place.kill_task_manager("j", &user.await_log("j", "held on"));
    user.await_log("j", "well on");
    user.place.kill_job_manager("j");
    run.wait().exits(0).prints(&numbers(3000));
}

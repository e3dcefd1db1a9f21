//! Mount points and full disks, each test in a mount namespace of its own.

use crate::support::{Ended, User};

fn with_mounts(user: &User, script: &str) -> Ended {
    user.script(&["unshare", "--map-root-user", "--mount"], script)
}

#[test]
fn an_output_that_is_or_holds_a_mount_point_is_refused_at_once() {
    let user = User::with_job("config: {output.overwrite: true}\nstages: {a: {run: echo, write: out}}");
    user.write("out/my disk/old", "");
    user.write("elsewhere/precious", "");
    let run = |mount: &str| with_mounts(&user, &format!("mount {mount} && $launcher run job.yaml")).exits(2);
    run("-t tmpfs none out").says("it is a mount point");
    run("--bind elsewhere 'out/my disk'").says("it holds the mount point").says("out/my disk");
    assert_eq!(user.names_in("elsewhere"), ["precious"]);
}

#[test]
fn what_a_task_has_mounted_in_its_folder_is_not_removed() {
    let user =
        User::with_job("params: {data: null}\nstages: {a: {run: 'mkdir data; mount --bind $data data'}}");
    user.write("elsewhere/precious", "");
    with_mounts(&user, "$launcher run job.yaml --data $PWD/elsewhere").exits(0);
    assert_eq!(user.names_in("elsewhere"), ["precious"]);
}

#[test]
fn a_full_state_disk_fails_the_job_and_cancel_still_works() {
    let user = User::with_job(
        "stages: {a: {parallelism: 400, run: 'head -c 3000 /dev/urandom | base64'}, b: {from: {a: hash}, run: wc -l}}",
    );
    let mount = "mkdir -p ../state; mount -t tmpfs -o size=1m none ../state";
    let run =
        with_mounts(&user, &format!("{mount}; $launcher run job.yaml; code=$?; du -sk ../state; exit $code"));
    let used: u32 = run.stdout().split('\t').next().unwrap().parse().unwrap();
    assert!(used < 500, "{used} KiB are still in use");
    run.exits(1).says("free some space");

    user.write("job.yaml", "stages: {a: {run: sleep 600}}");
    let fill = "$launcher run -d --id j job.yaml; cat /dev/zero >../state/filler";
    with_mounts(&user, &format!("{mount}; {fill}; $launcher cancel j")).exits(0).says("Job j ");
}

#[test]
fn an_output_that_is_replaced_keeps_its_acls() {
    let user = User::with_job("stages: {a: {run: echo new, write: out}}");
    user.write("out/part-00000", "old\n");
    let before = user
        .script(&[], "setfacl -m u:4321:rx,d:u:4321:r out && getfacl -n out")
        .exits(0)
        .shows("user:4321:r-x");
    user.launcher("run -Doutput.overwrite=true job.yaml").exits(0);
    user.script(&[], "getfacl -n out").exits(0).prints(&before.stdout());
    assert_eq!(user.parts("out"), b"new\n");
}

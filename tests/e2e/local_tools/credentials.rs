//! Where the key to a bucket comes from, and what a user hears if it does not fit.

use crate::stores::server::{KEY_ID, Server};
use crate::support::{Running, User};

#[test]
fn a_profile_serves_unless_variables_do_and_each_refusal_is_named() {
    let user = User::with_job("params: {input: 's3://data/in'}\nstages: {a: {read: '${input}'}}");
    let server = Server::start_unannounced(&user);
    user.write("in/x", "found\n");
    server.upload(&user, "in");
    let (endpoint, secret) = (server.endpoint(), &server.secret);
    user.write(
        "../.aws/config",
        format!("[profile work]\r\nendpoint_url = {endpoint}\r\n[profile sso]\r\nsso_session = s\r\n"),
    );
    user.write(
        "../.aws/credentials",
        format!("\u{feff}[work]\nAWS_ACCESS_KEY_ID={KEY_ID}\n\n# a note\naws_secret_access_key = {secret}\n"),
    );
    let run = |arguments: &str, variables: &[(&str, &str)]| {
        let mut command = user.command(&format!("run job.yaml {arguments}"));
        command.env("AWS_PROFILE", "work").envs(variables.iter().copied());
        Running::new(command).wait()
    };
    run("", &[]).exits(0).prints("found\n");
    let wrong_key = [("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", "wrong")];
    run("", &wrong_key).exits(1).says("cannot list s3://data/in").says("SignatureDoesNotMatch");
    run("", &[("AWS_PROFILE", "wrok")]).exits(1).says("no such profile");
    run("", &[("AWS_PROFILE", "sso")]).exits(1).says("aws configure export-credentials");
    run("--input s3://other/in", &[]).exits(1).says("NoSuchBucket");
    run("--input s3://data/in/*.csv", &[]).exits(1).says("nothing matches s3://data/in/*.csv");
}

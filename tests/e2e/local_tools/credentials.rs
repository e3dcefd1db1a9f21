//! Where the key to a bucket comes from, and what a user hears if it does not fit.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::stores::server::{KEY_ID, Server};
use crate::support::mock::{Reply, serve};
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
    run("", &[("AWS_PROFILE", "sso")])
        .exits(1)
        .says("the AWS profile `sso` gives no credentials")
        .says("aws sso login --profile sso");
    run("--input s3://other/in", &[]).exits(1).says("NoSuchBucket");
    run("--input s3://data/in/*.csv", &[]).exits(1).says("nothing matches s3://data/in/*.csv");
}

#[test]
fn the_logins_of_aws_s_command_line_serve() {
    let user = User::with_job("stages: {a: {read: 's3://data/in'}}");
    let server = Server::start_unannounced(&user);
    user.write("in/x", "found\n");
    server.upload(&user, "in");
    let (endpoint, secret) = (server.endpoint(), server.secret.clone());
    user.write(
        "keys.json",
        json!({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": secret}).to_string(),
    );
    let keys = json!({"roleCredentials": {"accessKeyId": KEY_ID, "secretAccessKey": secret, "expiration": 4_000_000_000_000_u64}});
    let portal = serve(move |request| {
        if request.contains("from-the-browser") { Reply::ok(keys.to_string()) } else { Reply::status(401) }
    });
    // The cache's file is named by the SHA-1 of the session's name.
    let token = json!({"accessToken": "from-the-browser", "expiresAt": "2099-01-01T00:00:00Z"});
    user.write("../.aws/sso/cache/d033e22ae348aeb5660fc2140aec35850c4da997.json", token.to_string());
    user.write(
        "../.aws/config",
        format!(
            "[profile process]
credential_process = cat {}
[profile role]
role_arn = arn:aws:iam::111122223333:role/reader
source_profile = process
[profile sso]
sso_session = admin
sso_account_id = 111122223333
sso_role_name = reader
[sso-session admin]
sso_region = us-east-1
sso_start_url = {portal}/start
",
            user.path("keys.json").display()
        ),
    );
    // MinIO assumes the role, but leaves its name out of the answer, and AWS's library insists on one.
    let minio = server.gate.address;
    let sts = serve(move |request| {
        let mut connection = TcpStream::connect(minio).unwrap();
        connection.write_all(request.replacen("\r\n", "\r\nconnection: close\r\n", 1).as_bytes()).unwrap();
        let response = std::io::read_to_string(connection).unwrap();
        let (_, body) = response.split_once("\r\n\r\n").unwrap();
        Reply::ok(body.replace("<Arn>", "<Arn>arn:aws:sts::111122223333:assumed-role/reader/session"))
    });
    // Only the role's keys come with a token.
    server.gate.watch_for("x-amz-security-token", None);
    for profile in ["process", "sso", "role"] {
        assert_eq!(server.gate.seen(), 0);
        let mut command = user.command("run job.yaml");
        command
            .env("AWS_PROFILE", profile)
            .env("AWS_ENDPOINT_URL", &endpoint)
            .env("AWS_ENDPOINT_URL_SSO", &portal)
            .env("AWS_ENDPOINT_URL_STS", &sts);
        Running::new(command).wait().exits(0).prints("found\n");
    }
    assert!(server.gate.seen() > 0);
}

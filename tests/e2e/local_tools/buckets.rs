//! Buckets as their owners set them up: with a region, a policy or versions.

use serde_json::json;

use crate::stores::server::Server;
use crate::support::User;

const COPY: &str = "stages: {a: {read: 's3://data/team/in/', write: 's3://data/team/out'}}";

#[test]
fn a_bucket_in_another_region_than_the_configured_one_is_read_and_written() {
    let user = User::with_job(COPY);
    let server = Server::start_with(&user, &[("MINIO_SITE_REGION", "eu-north-1")]);
    server.announce(&user);
    // This is enough for an upload in parts.
    let content = "a line\n".repeat(1_500_000);
    user.write("team/in/a", &content);
    server.upload(&user, "team");
    user.launcher("run -Dcontainerized.taskmanager.env.AWS_REGION=us-west-2 job.yaml").exits(0);
    server.download(&user, "team");
    assert!(user.parts("team/out") == content.as_bytes());
}

#[test]
fn a_policy_that_allows_only_a_folder_s_prefix_is_enough() {
    let user = User::with_job("stages: {a: {read: ['s3://data/team', 's3://data/{team,nobody}/in/*.txt']}}");
    let server = Server::start_unannounced(&user);
    user.write("team/in/a.txt", "found\n");
    server.upload(&user, "team");
    let policy = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::data/team/*"]},
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::data"],
         "Condition": {"StringLike": {"s3:prefix": ["team/*", "nobody/*"]}}},
    ]});
    user.write("policy.json", policy.to_string());
    server.administer(&[
        "admin",
        "policy",
        "create",
        "s3",
        "team",
        user.path("policy.json").to_str().unwrap(),
    ]);
    server.administer(&["admin", "user", "add", "s3", "member", "password"]);
    server.administer(&["admin", "policy", "attach", "s3", "team", "--user", "member"]);
    user.write(
        "../.aws/config",
        format!(
            "[default]\nendpoint_url = {}\naws_access_key_id = member\naws_secret_access_key = password\n",
            server.endpoint()
        ),
    );
    user.launcher("run job.yaml").exits(0).prints("found\n");
    user.write("job.yaml", "stages: {a: {read: {path: 's3://data/other', optional: true}}}");
    user.launcher("run job.yaml").exits(1).says("AccessDenied");
}

#[test]
fn a_bucket_with_versions_keeps_those_of_the_output_and_none_of_its_staged_copy() {
    let user = User::with_job(COPY);
    let server = Server::start(&user);
    server.administer(&["version", "enable", "s3/data"]);
    user.write("team/in/a", "a\n");
    server.upload(&user, "team");
    for id in ["first", "second"] {
        user.launcher(&format!("run --id {id} -Doutput.overwrite=true job.yaml")).exits(0);
        user.place.await_released(id);
    }
    let versions = server.administer(&["ls", "--recursive", "--versions", "s3/data"]);
    assert_eq!(versions.matches("team/out/part-00000").count(), 2, "{versions}");
    assert!(!versions.contains("attempt-") && !versions.contains("manifest-"), "{versions}");
}

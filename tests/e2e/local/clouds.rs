//! What only a real cloud does, against stand-ins on loopback.

use std::net::TcpListener;

use serde_json::json;

use crate::support::mock::{Reply, serve};
use crate::support::{Ended, Running, User};

fn read(user: &User, url: &str, variables: &[(&str, &str)]) -> Ended {
    user.write("job.yaml", format!("stages: {{a: {{read: '{url}', retries: 0}}}}"));
    let mut command = user.command("run job.yaml");
    command.envs(variables.iter().copied());
    Running::new(command).wait()
}

fn listing(keys: &[&str], folders: &[&str]) -> Reply {
    let object = |key: &&str| {
        let size = if key.ends_with('/') { 0 } else { 2 };
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let folder = |name: &&str| format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>");
    let entries: String = keys.iter().map(object).chain(folders.iter().map(folder)).collect();
    Reply::ok(format!("<ListBucketResult>{entries}</ListBucketResult>"))
}

#[test]
fn a_key_that_cannot_be_addressed_fails_only_a_job_that_needs_it() {
    let s3 = serve(|request| match request {
        _ if request.starts_with("HEAD") => Reply::status(404),
        _ if request.contains("delimiter") => {
            listing(&["logs/", "logs/a.txt", "logs/b&#10;.bin"], &["logs//"])
        }
        _ if request.contains("list-type") => listing(&["logs//x", "logs/a.txt", "logs/empty/"], &[]),
        _ => Reply::object(b"a\n"),
    });
    let variables = [("AWS_ENDPOINT_URL", &*s3), ("AWS_SKIP_SIGNATURE", "true")];
    let user = User::new();
    read(&user, "s3://b/logs/*.txt", &variables).exits(0).prints("a\n");
    read(&user, "s3://b/logs", &variables).exits(1).says(r#"the key of "s3://b/logs//x" has an empty part"#);
}

#[test]
fn a_bucket_that_has_moved_is_asked_again_with_its_region_s_signature() {
    let s3 = serve(|request| {
        if request.contains("/eu-north-1/s3/aws4_request") {
            return Reply::object(b"a\n");
        }
        let region = if request.starts_with("HEAD /b ") { "x-amz-bucket-region: eu-north-1\r\n" } else { "" };
        Reply { headers: region.into(), ..Reply::status(301) }
    });
    let variables =
        [("AWS_ENDPOINT_URL", &*s3), ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    read(&User::new(), "s3://b/a", &variables).exits(0).prints("a\n");
}

#[test]
fn the_library_s_own_settings_apply() {
    let proxy = serve(|request| {
        if request.contains(" http://store.invalid/b/a ") {
            Reply::object(b"a\n")
        } else {
            Reply::status(404)
        }
    });
    let variables = [
        ("AWS_ENDPOINT_URL", "http://store.invalid"),
        ("AWS_SKIP_SIGNATURE", "true"),
        ("AWS_PROXY_URL", &proxy),
    ];
    read(&User::new(), "s3://b/a", &variables).exits(0).prints("a\n");
}

#[test]
fn without_credentials_each_cloud_says_what_to_do() {
    // It takes connections and never answers, as the service does for a pod beyond its hop limit.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let url = format!("http://{address}");
    let without_role =
        serve(|request| if request.starts_with("PUT") { Reply::ok("token") } else { Reply::status(404) });
    let cases: [(_, &[_], _); 4] = [
        ("s3://b/a", &[("AWS_ENDPOINT_URL", &*url), ("AWS_METADATA_ENDPOINT", &without_role)], "answers 404"),
        (
            "s3://b/a",
            &[("AWS_ENDPOINT_URL", &*url), ("AWS_METADATA_ENDPOINT", &url)],
            "set AWS_ACCESS_KEY_ID",
        ),
        (
            "gs://b/a",
            &[("GOOGLE_BASE_URL", &url), ("GCE_METADATA_HOST", &address), ("GCE_METADATA_IP", &address)],
            "run `gcloud auth",
        ),
        (
            "az://b/a",
            &[("AZURE_STORAGE_ACCOUNT", "a"), ("AZURE_STORAGE_ENDPOINT", &url), ("AZURE_MSI_ENDPOINT", &url)],
            "run `az login`",
        ),
    ];
    std::thread::scope(|scope| {
        for (input, variables, remedy) in cases {
            scope.spawn(move || {
                read(&User::new(), input, variables)
                    .exits(1)
                    .says("there are no credentials for")
                    .says(remedy)
            });
        }
    });
}

#[test]
fn google_takes_a_federated_login_and_serves_a_gzip_encoded_object_as_it_is_stored() {
    let user = User::new();
    let stored = user.script(&[], "echo unzipped | gzip").exits(0).bytes;
    let google = serve(move |request| {
        match request {
        _ if request.starts_with("POST /token") && request.contains("from-the-provider") => Reply::ok(
            json!({"access_token": "exchanged", "issued_token_type": "urn:ietf:params:oauth:token-type:access_token", "token_type": "Bearer", "expires_in": 3600}).to_string(),
        ),
        _ if !request.contains("Bearer exchanged") => Reply::status(401),
        _ if request.contains("accept-encoding: gzip") => Reply::object(&stored),
        _ => Reply::ok("unzipped\n"),
    }
    });
    user.write("token", "from-the-provider");
    let login = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{google}/token"),
        "credential_source": {"file": user.path("token")},
    });
    user.write("../.config/gcloud/application_default_credentials.json", login.to_string());
    read(&user, "gs://b/log.txt", &[("GOOGLE_BASE_URL", &google)]).exits(0).prints("unzipped\n");
}

#[test]
fn azure_takes_the_login_of_its_command_line() {
    let azure =
        serve(
            |request| {
                if request.contains("Bearer from-az") { Reply::object(b"a\n") } else { Reply::status(401) }
            },
        );
    let user = User::new();
    let token =
        json!({"accessToken": "from-az", "expiresOn": "2099-01-01 00:00:00.000000", "tokenType": "Bearer"});
    user.write("bin/az", format!("#!/bin/sh\necho '{token}'\n"));
    user.set_mode("bin/az", 0o755);
    user.write("../.azure/azureProfile.json", "\u{feff}{\"subscriptions\": [{}]}");
    let path = format!("{}:{}", user.path("bin").display(), std::env::var("PATH").unwrap());
    let variables = [
        ("AZURE_STORAGE_ACCOUNT", "a"),
        ("AZURE_STORAGE_ENDPOINT", &azure),
        ("AZURE_MSI_ENDPOINT", &azure),
        ("PATH", &path),
    ];
    read(&user, "az://b/a", &variables).exits(0).prints("a\n");
}

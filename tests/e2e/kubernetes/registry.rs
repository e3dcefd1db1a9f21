//! `launcher image push`, with a real registry that wants a login.

use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::place::given;
use crate::support::{Running, User, unused_address};

/// The user `alice` with the password `secret`.
const PASSWORDS: &str = "alice:$2b$04$sWviViICV9rRe4kolpVpXOsES1z/ApnObztaaARWf1mk/yWA6s/Je\n";
const LOGIN: &str = "YWxpY2U6c2VjcmV0";

fn start_registry(user: &User, name: &str, address: &str, wants_login: bool) -> Running {
    let mut settings = json!({
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": true}},
        "storage": {"filesystem": {"rootdirectory": user.path(name)}},
        "http": {"addr": address},
    });
    if wants_login {
        user.write("passwords", PASSWORDS);
        settings["auth"] = json!({"htpasswd": {"realm": "lab", "path": user.path("passwords")}});
    }
    user.write(&format!("{name}.yaml"), settings.to_string());
    let mut command = Command::new("docker-registry");
    command.arg("serve").arg(user.path(&format!("{name}.yaml")));
    let mut registry = Running::new(command);
    registry.await_ready("the registry", || TcpStream::connect(address).is_ok());
    registry
}

#[test]
fn the_nodes_pull_an_image_that_was_pushed_with_no_docker() {
    let user = User::with_job("stages: {a: {run: 'launcher --version; id -u'}}");
    // The lab's nodes talk to this address without TLS.
    let registry = format!("{}:5000", given("HOST"));
    let public = unused_address("127.0.0.1").to_string();
    let _registries =
        [start_registry(&user, "private", &registry, true), start_registry(&user, "public", &public, false)];
    let publish = format!(
        "push='buildah push --quiet --tls-verify=false'; $push --format v2s2 localhost/busybox:lab {public}/busybox:docker
        buildah manifest create localhost/list-$$ localhost/busybox:lab
        buildah manifest push --quiet --all --rm --tls-verify=false localhost/list-$$ docker://{public}/busybox:index"
    );
    user.script(&[], &format!("set -e; {publish}")).exits(0);
    user.script(&[], r#"cp "$launcher" . && strip -o launcher-static "$launcher-static""#).exits(0);
    let push = |name: &str, base: &str| {
        user.script(&[], &format!("./launcher image push --plain-http {registry}/{name} --base {base}"))
    };

    push("team/launcher:1", &format!("{public}/busybox:docker"))
        .exits(3)
        .says(&format!("docker login {registry}"));
    user.write("../.docker/config.json", "{");
    push("team/launcher:1", &format!("{public}/busybox:docker")).exits(2).says("config.json: it is not JSON");
    let logins = json!({"auths": {&registry: {"auth": LOGIN}}});
    user.write("../.docker/config.json", logins.to_string());
    push("team/launcher:1", &format!("{public}/busybox:absent"))
        .exits(3)
        .says("check the image's name and its tag");
    push("Team/launcher", "busybox").exits(2).says("is not an image's name");

    let secret = json!({".dockerconfigjson": logins.to_string()});
    user.place.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "type": "kubernetes.io/dockerconfigjson", "stringData": secret}));
    user.place.enforce_restricted();
    for kind in ["docker", "index"] {
        let image =
            push(&format!("team/launcher:{kind}"), &format!("{public}/busybox:{kind}")).exits(0).stdout();
        assert!(image.starts_with(&format!("{registry}/team/launcher:{kind}@sha256:")), "{image}");
        let options = format!(
            "-Dkubernetes.container.image.pull-secrets=login -Dkubernetes.launcher.image.ref={image}"
        );
        let expected = concat!("launcher ", env!("CARGO_PKG_VERSION"), "\n9999\n");
        user.launcher(&format!("run {options} job.yaml")).exits(0).prints(expected);
    }

    // A base in the same registry is shared, and not copied.
    let shared = push("other/launcher:1", &format!("{registry}/team/launcher:docker")).exits(0);
    assert!(!shared.stderr.contains("Copying"), "{}", shared.stderr);
}

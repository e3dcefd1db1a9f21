//! Follows the README and the tutorial block by block, as a reader would. `docs/testing.md` says how blocks are marked.

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::helm::REPOSITORY;
use crate::place::given;
use crate::stores::server::{KEY_ID, Server};
use crate::support::{Running, User};

/// A user with the installed wheel on their path, a kubeconfig and no other configuration.
fn reader() -> User {
    let mut user = User::new();
    user.write("../conf/config.yaml", "");
    let path = format!("{}/wheel/bin:{}", given("INSTALLED"), std::env::var("PATH").unwrap());
    user.variables.push(("PATH", path.into()));
    user.variables.push(("KUBECONFIG", user.place.kubeconfig_as("reader").into()));
    user
}

/// Returns each fenced block's label and text.
fn blocks(markdown: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    let mut current = None;
    for event in Parser::new(markdown) {
        match (event, &mut current) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))), _) => {
                current = Some((label.to_string(), String::new()));
            }
            (Event::Text(more), Some((_, text))) => *text += &more,
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(current.take()),
            _ => {}
        }
    }
    blocks
}

/// `own_values` are what the page tells its reader to replace.
fn follow(user: &User, page: &str, own_values: &[(&str, &str)]) {
    let mut markdown = std::fs::read_to_string(Path::new(REPOSITORY).join(page)).unwrap();
    for (placeholder, value) in own_values {
        markdown = markdown.replace(placeholder, value);
    }
    let mut printed = String::new();
    for (label, text) in blocks(&markdown) {
        eprintln!("{text}");
        match label.as_str() {
            "yaml" | "python" => user.write(text.lines().next().unwrap().strip_prefix("# ").unwrap(), &text),
            "sh" | "sh fails" => {
                let mut shell = user.command_of("bash");
                shell.args(["-e", "-c", &text]);
                printed = Running::new(shell).wait().exits(if label == "sh" { 0 } else { 1 }).stdout();
            }
            "text" => assert_eq!(printed, text),
            "sh not-run" => {}
            other => panic!("{page} has a block of the unknown kind `{other}`"),
        }
    }
}

/// These need the lab's wheel and images, and the tutorial installs the cluster's CRDs.
mod lab {
    use super::*;

    #[test]
    fn the_readme_s_commands_work() {
        let user = reader();
        user.place.add_submitter("reader");
        follow(&user, "README.md", &[]);
        assert!(String::from_utf8(user.parts("counts")).unwrap().contains(" the\n"));
    }

    #[test]
    fn the_tutorial_leads_to_a_nightly_job_on_s3() {
        let mut user = reader();
        let server = Server::start_unannounced(&user);
        user.variables.extend([
            ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", server.secret.clone().into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ENDPOINT_URL", server.endpoint().into()),
        ]);
        let binding = &user.place.namespace;
        user.place.kubectl(&format!(
            "create clusterrolebinding {binding} --clusterrole=cluster-admin --user=reader"
        ));
        let definitions = format!("-f {REPOSITORY}/manifests/crds.yaml");
        let remove_definitions = || {
            let roles = format!("-f {REPOSITORY}/manifests/aggregated-roles.yaml");
            user.place.kubectl(&format!("delete --ignore-not-found {definitions} {roles}"))
        };
        remove_definitions();

        let image = given("IMAGE");
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let own_values = [
            ("my-bucket", "data"),
            ("my-registry/launcher", repository),
            (env!("CARGO_PKG_VERSION"), tag),
            ("path/to/launcher", REPOSITORY),
        ];
        follow(&user, "docs/tutorial.md", &own_values);

        // Other tests expect definitions that no Helm release owns.
        remove_definitions();
        user.place.kubectl(&format!("apply {definitions}"));
        user.place.kubectl(&format!("delete clusterrolebinding {binding}"));
    }
}

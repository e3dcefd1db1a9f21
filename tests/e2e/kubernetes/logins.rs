//! The ways to the API server that a company's kubeconfig and environment prescribe.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use crate::support::User;

const HELLO: &str = "stages: {a: {run: echo hello}}";
/// This is `ada:secret`.
const LOGIN: &str = "Basic YWRhOnNlY3JldA==";

/// A proxy that wants a password, and tunnels only to the user's API server.
pub struct Proxy {
    pub url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn start(user: &User) -> Self {
        let server = api_server(user);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://ada:secret@{}", listener.local_addr().unwrap());
        let tunnels = Arc::new(AtomicUsize::new(0));
        let counter = tunnels.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, counter) = (server.clone(), counter.clone());
                thread::spawn(move || tunnel(&client, &server, &counter));
            }
        });
        Self { url, tunnels }
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

fn api_server(user: &User) -> String {
    user.place
        .kubectl("config view --minify -o jsonpath={.clusters[0].cluster.server}")
        .replace("https://", "")
}

fn tunnel(mut client: &TcpStream, server: &str, counter: &AtomicUsize) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    if !head.starts_with(&format!("CONNECT {server} ")) || !head.contains(LOGIN) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    }
    let upstream = TcpStream::connect(server)?;
    counter.fetch_add(1, Ordering::SeqCst);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        scope.spawn(|| pass(client, &upstream));
        pass(&upstream, client)
    })
}

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_cluster_and_its_password_is_never_shown() {
    let mut user = User::new();
    let proxy = Proxy::start(&user);
    user.variables = vec![("HTTPS_PROXY", proxy.url.as_str().into()), ("NO_PROXY", api_server(&user).into())];
    user.launcher("list").exits(0);
    assert_eq!(proxy.tunnels(), 0);

    user.variables[1].1 = "other.test".into();
    user.launcher("list").exits(0);
    assert!(proxy.tunnels() > 0);

    user.variables[0].1 = proxy.url.replace("secret", "hunter2").into();
    let refused = user.launcher("list").exits(3).says("proxy");
    assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
}

#[test]
fn a_credential_plugin_runs_once_for_a_whole_job() {
    let user = User::with_job(HELLO);
    let mut kubeconfig = user.place.try_kubectl("config view --raw --minify --flatten -o json").json();
    user.place.add_submitter("nobody");
    let account = format!("{}:default", user.place.namespace);
    user.place
        .kubectl(&format!("create rolebinding own --role=launcher-submitter --serviceaccount={account}"));
    let version = "client.authentication.k8s.io/v1";
    let token = user.place.kubectl("create token default");
    user.write(
        "answer",
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token.trim()}})
            .to_string(),
    );
    kubeconfig["users"][0]["user"] = json!({"exec": {
        "apiVersion": version, "interactiveMode": "Never", "command": "sh", "args": ["-c", "echo call >>calls; cat answer"],
    }});
    user.write("with-plugin", kubeconfig.to_string());
    user.launcher("run --kubeconfig with-plugin job.yaml").exits(0).prints("hello\n");
    assert_eq!(std::fs::read_to_string(user.path("calls")).unwrap(), "call\n");
}

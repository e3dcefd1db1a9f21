//! Peers that knock on a job's ports.

use std::time::Duration;

use launcher_rpc::{Credentials, job_manager_client, proto, task_manager_client};
use tonic::Code;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

#[derive(Clone, Copy, Debug)]
pub enum Port {
    JobManager,
    TaskManager,
}

/// The job's own credentials get an answer, which shows that the others fail for want of them.
pub fn assert_only_members_are_served(port: Port, address: impl Fn() -> String, own: &Credentials) {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file_of = |credentials: &Credentials, name: &str| {
        credentials.files().find(|file| file.0 == name).unwrap().1.to_vec()
    };
    // The strangers trust the job, so it is the job that turns them away.
    let other_job = Credentials::generate().unwrap();
    let other_job = Credentials::from_files(|name| {
        Ok::<_, ()>(file_of(if name == "ca.crt" { own } else { &other_job }, name))
    })
    .unwrap();
    let anonymous = ClientTlsConfig::new()
        .domain_name("launcher")
        .ca_certificate(Certificate::from_pem(file_of(own, "ca.crt")));
    let endpoint = |scheme| Endpoint::from_shared(format!("{scheme}://{}", address())).unwrap();
    let patience = Duration::from_secs(60);

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        assert!(is_served(port, own.dial(&address(), patience).unwrap()).await, "{port:?}: a member");
        assert!(
            !is_served(port, other_job.dial(&address(), patience).unwrap()).await,
            "{port:?}: another job"
        );
        assert!(
            !is_served(port, endpoint("https").tls_config(anonymous).unwrap().connect_lazy()).await,
            "{port:?}: no certificate"
        );
        assert!(!is_served(port, endpoint("http").connect_lazy()).await, "{port:?}: no TLS");
    });
}

async fn is_served(port: Port, channel: Channel) -> bool {
    match port {
        Port::TaskManager => task_manager_client(channel).fetch(proto::FetchRequest::default()).await.is_ok(),
        Port::JobManager => {
            let answer = job_manager_client(channel).confirm(proto::Ticket::default()).await;
            answer.is_err_and(|status| status.code() == Code::Aborted)
        }
    }
}

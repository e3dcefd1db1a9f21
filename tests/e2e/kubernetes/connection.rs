//! A client whose connection to the API server is unreliable, or who dies in mid-submit.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use rustix::process::Signal;

use crate::support::User;

/// Points the user's `proxied` kubeconfig at a relay. `cut` sees each piece of a reply, and can end the connection there.
fn relay(user: &User, lifetime: Duration, cut: impl Fn() -> bool + Send + Sync + 'static) {
    let mut kubeconfig = user.place.try_kubectl("config view --raw --minify --flatten -o json").json();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    let server = cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    cluster["tls-server-name"] = server.rsplit_once(':').unwrap().0.into();
    cluster["server"] = format!("https://{}", listener.local_addr().unwrap()).into();
    user.write("proxied", kubeconfig.to_string());
    let cut = Arc::new(cut);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (upstream, cut) = (TcpStream::connect(&server).unwrap(), cut.clone());
            let ends = Arc::new((client, upstream));
            let hang_up = |ends: &(TcpStream, TcpStream)| {
                _ = (ends.0.shutdown(Shutdown::Both), ends.1.shutdown(Shutdown::Both))
            };
            let (requests, replies) = (ends.clone(), ends.clone());
            thread::spawn(move || io::copy(&mut &requests.0, &mut &requests.1));
            thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(read @ 1..) = io::Read::read(&mut &replies.1, &mut buffer) {
                    if cut() || io::Write::write_all(&mut &replies.0, &buffer[..read]).is_err() {
                        break;
                    }
                }
                hang_up(&replies);
            });
            thread::spawn(move || (thread::sleep(lifetime), hang_up(&ends)));
        }
    });
}

#[test]
fn a_client_whose_connections_are_cut_every_two_seconds_gets_the_outcome() {
    let user = User::with_job("stages: {a: {run: sleep 7; echo hi}, b: {from: {a: hash}, write: out}}");
    relay(&user, Duration::from_secs(2), || false);
    user.launcher("run -Dkubernetes.config.file=proxied job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"hi\n");
}

#[test]
fn a_download_that_keeps_being_cut_resumes() {
    let user = User::with_job("stages: {a: {parallelism: 2, run: seq 1000000, write: out}}");
    // No connection lasts for more than a small part of the 14 MB.
    let pieces = AtomicUsize::new(1);
    relay(&user, Duration::from_secs(600), move || pieces.fetch_add(1, Ordering::SeqCst).is_multiple_of(80));
    user.launcher("run -Dkubernetes.config.file=proxied job.yaml").exits(0);
    assert!(user.parts("out") == crate::support::numbers(1_000_000).repeat(2).as_bytes());
}

#[test]
fn a_lost_reply_at_any_point_of_a_submission_gives_one_cluster() {
    let user = User::with_job("stages: {a: {run: echo $LAUNCHER_ATTEMPT}}");
    let countdown = Arc::new(AtomicUsize::new(0));
    let shared = countdown.clone();
    relay(&user, Duration::from_secs(600), move || shared.fetch_sub(1, Ordering::SeqCst) == 1);
    for piece in (1..30).step_by(2) {
        countdown.store(piece, Ordering::SeqCst);
        user.launcher(&format!("run -d --id j{piece} -Dkubernetes.config.file=proxied job.yaml")).exits(0);
    }
    countdown.store(0, Ordering::SeqCst);
    for id in (1..30).step_by(2).map(|piece| format!("j{piece}")) {
        user.launcher(&format!("logs {id} --follow")).exits(0).prints("0\n");
        assert_eq!(user.events(&id, "jobmanager").len(), 1);
    }
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn a_submission_that_is_killed_half_way_is_completed_or_expires() {
        let user = User::with_job(
            "config: {job.retention: 5 s, slot.request.timeout: 30 s}\nstages: {a: {run: echo $LAUNCHER_ATTEMPT}}",
        );
        let (countdown, (reached, stalled)) = (Arc::new(AtomicUsize::new(0)), std::sync::mpsc::channel());
        let shared = countdown.clone();
        relay(&user, Duration::from_secs(600), move || {
            let is_due = shared.fetch_sub(1, Ordering::SeqCst) == 1;
            if is_due {
                reached.send(()).unwrap();
                thread::sleep(Duration::from_secs(1));
            }
            is_due
        });
        for piece in 3..13 {
            countdown.store(piece, Ordering::SeqCst);
            let client = user.start(&format!("run --id j{piece} -Dkubernetes.config.file=proxied job.yaml"));
            stalled.recv_timeout(Duration::from_secs(60)).unwrap();
            client.signal(Signal::KILL);
            if piece % 2 == 0 {
                user.launcher(&format!("run --id j{piece} job.yaml")).exits(0).prints("0\n");
            }
        }
        user.place.await_empty();
    }
}

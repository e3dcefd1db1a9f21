//! Listing and reading a bucket.

use super::server::Server;
use crate::support::{User, random_text};

#[test]
fn globs_follow_the_rules_of_a_disk() {
    let patterns = [
        "in",
        "in/*",
        "in/**/*.txt",
        "in/s?b/**",
        "*/[ab].txt",
        "in/_S*",
        "in/f[1] +%41ü.txt",
        "in/empty",
        "{in/sub,inner,none}/{?.txt,deep}",
        "in/{a.txt,sub}",
        "run[1]",
    ];
    let stage = |(number, pattern)| {
        format!(
            "  s{number}: {{read: ['${{base}}/{pattern}'], parallelism: 1, run: 'xargs echo {number}:'}}\n"
        )
    };
    let stages: String = patterns.iter().enumerate().map(stage).collect();
    let user = User::with_job(&format!("params: {{base: null}}\nstages:\n{stages}"));
    let server = Server::start(&user);
    for name in [
        "a.txt",
        "b.txt",
        "_SUCCESS",
        ".tmp/c.txt",
        "sub/d.txt",
        "sub/_e.txt",
        "sub/deep/f.csv",
        "f[1] +%41ü.txt",
    ] {
        user.write(&format!("tree/in/{name}"), name.replace(' ', ""));
    }
    user.write("tree/in/empty", "");
    ["tree/run[1]/g", "tree/run1/h"].iter().for_each(|name| user.write(name, name));
    user.write("tree/inner/b.txt", "inner");
    server.upload(&user, "tree");
    let on_disk = user.launcher("run job.yaml --base tree").exits(0).stdout();
    assert!(on_disk.contains("3: sub/d.txt sub/deep/f.csv\n4: a.txt b.txt inner\n"), "{on_disk}");
    user.launcher("run job.yaml --base s3://data/tree").exits(0).prints(&on_disk);
}

#[test]
fn many_small_objects_and_a_large_one_are_read_in_order_and_in_ranges() {
    let user = User::with_job(
        "stages: {small: {read: 's3://data/in/small', parallelism: 3, write: small}, large: {read: 's3://data/in/large', write: large}}",
    );
    let server = Server::start(&user);
    // More than one page of a listing.
    (0..1_100).for_each(|number| user.write(&format!("in/small/{number:04}"), number.to_string()));
    let large = [random_text(1, 100_000).repeat(12), "x".repeat(5 << 20), random_text(2, 1_000)].concat();
    user.write("in/large", &large);
    server.upload(&user, "in");
    server.gate.watch_for("GET /data/in/large", None);
    user.launcher("run -Dread.split-size=10m job.yaml").exits(0);
    assert_eq!(
        user.parts("small"),
        (0..1_100).map(|number| format!("{number}\n")).collect::<String>().as_bytes()
    );
    assert!(user.parts("large") == large.as_bytes());
    assert!((5..12).contains(&server.gate.seen()), "{} requests", server.gate.seen());
}

#[test]
fn an_object_that_is_replaced_after_the_listing_fails_its_task() {
    let user = User::with_job("stages: {a: {read: 's3://data/in/x', run: cat, retries: 1, timeout: 12 s}}");
    let server = Server::start(&user);
    user.write("in/x", "listed\n");
    server.upload(&user, "in");
    server.gate.watch_for("GET /data/in/x", Some(1));
    let run = user.start("run job.yaml");
    server.gate.await_stop();
    user.write("in/x", "another\n");
    server.upload(&user, "in");
    run.wait()
        .exits(1)
        .says("ran past its `timeout`")
        .says("s3://data/in/x: the object has been replaced since the job listed it");
}

#[test]
fn a_listing_that_is_cut_short_is_asked_for_again() {
    let user = User::with_job("stages: {a: {read: 's3://data/in/*'}}");
    let server = Server::start(&user);
    user.write("in/file", "line\n");
    server.upload(&user, "in");
    server.gate.answer("list-type=2", "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n<ListBucketResult>", 2);
    user.launcher("run job.yaml").exits(0).prints("line\n");
    assert!(server.gate.seen() > 2);
}

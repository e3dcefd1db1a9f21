//! Tests of what job files mean, and of the errors that their mistakes get.

use launcher_model::{Command, Location, Side, Source};

use super::*;

fn parse(text: &str, arguments: &[&str]) -> Result<JobDefinition, Problem> {
    let arguments: Vec<_> = arguments.iter().map(|&argument| argument.to_owned()).collect();
    JobDefinition::from_document(
        &Document::parse(Path::new("jobs/job.yaml"), text.to_owned())?,
        &arguments,
        &[],
    )
}

#[test]
fn a_path_starts_from_where_it_was_written() {
    let text = "params: {input: in, output: out}\nstages: {a: {read: '${input}/x', write: '${output}'}}";
    let job = parse(text, &["--output=there"]).unwrap();
    let (read, write) = (&job.reads[0].1, &job.writes[0].1.path);
    assert_eq!(read.base.join(&read.text), Path::new("jobs/in/x"));
    assert_eq!(write.base.join(&write.text), Path::new("there"));
}

#[test]
fn parameters_expand_once_and_never_in_commands() {
    let text =
        "params: {a_b: null, c: 1.10}\nstages: {s: {each: ['${a_b}', '${c}', '$${c}'], run: 'echo ${c}'}}";
    let stage = parse(text, &["--a-b", "${c}"]).unwrap().plan.stages.remove(0);
    assert_eq!(stage.source, Source::Items(vec!["${c}".into(), "1.10".into(), "${c}".into()]));
    assert_eq!(stage.command, Some(Command::Script("echo ${c}".into())));
}

#[test]
fn only_last_stages_without_write_print() {
    let text = "stages: {a: {run: x}, b: {run: x}, c: {from: {a: hash}, after: b}, d: {run: x, write: o}}";
    let prints: Vec<_> =
        parse(text, &[]).unwrap().plan.stages.iter().map(|stage| stage.sink == Sink::Print).collect();
    assert_eq!(prints, [false, false, true, false]);
}

#[test]
fn each_mistake_gets_its_place_its_cause_and_a_next_step() {
    let cases = [
        (
            "stages:\n  extract: {run: x}\n  b:\n    from: {extrct: hash}",
            "4:12",
            "unknown stage `extrct`",
            "`extract`",
        ),
        ("stages:\n  a: {from: {b: hash}}\n  b: {run: x, after: a}", "2:3", "a needs b needs a", "remove"),
        ("stages:\n  a:\n    Run: x", "3:5", "unknown key `Run`", "`run`"),
        ("stage:\n  a: {run: x}", "1:1", "unknown key `stage`", "`stages`"),
        ("stages:\n  a: {run: x}\n  b: {from: {a: hsah}}", "3:14", "must be an exchange", "`hash`"),
        ("stages:\n  a: {run: x}\n  b: {from: a}", "3:7", "must be a mapping", "{a: hash}"),
        ("stages:\n  a: {run: x, parallelism: 0}", "2:15", "from 1 to", "correct"),
        ("stages:\n  a: {run: x, timeout: 30}", "2:15", "no unit", "`30 s`"),
        ("stages:\n  a: {each: [x, y], parallelism: 1}", "2:7", "a task per item", "concurrency"),
        ("stages:\n  a: {read: '${input}'}", "2:7", "unknown parameter `input`", "declare"),
        ("params:\n  day:\nstages:\n  a: {run: x}", "2:3", "`day` is required", "--day"),
        ("stages:\n  a/b: {run: x}", "2:3", "cannot be the name", "letters"),
        ("stages:\n  a: {retries: 1}", "2:3", "does nothing", "`run`"),
        ("stages:\n  a:\n    run:\n    read: x", "3:5", "but is nothing", "quote"),
        ("stages:\n  a:\n    run: echo a: b", "3:16", "invalid YAML", "quote"),
        ("stages:\n  a: {run: x, env: {A: {secret: s}}}", "2:21", "`key` is missing", "key: KEY"),
        ("config: {ship.max-size: big}\nstages: {a: {run: x}}", "1:10", "cannot be `big`", "512m"),
        ("params: {d: ''}\nstages:\n  a: {run: x, write: 'o/${d}'}", "3:15", "an empty parameter", "value"),
        ("stages:\n  a:\u{a0}x\n  b: {run: x}", "3:4", "invalid YAML", "no-break space on line 2"),
        (&format!("stages:\n  {}", "[".repeat(100_000)), "2:1", "nest", "close"),
        ("stages:\n  a: {read: {path: x, header: true}}", "2:23", "`skip` or `repeat`", "`skip`"),
        ("stages:\n  a: {read: {header: skip}}", "2:7", "`path` is missing", "path: PATH"),
        ("stages:\n  a: {read: x, combine: summ}", "2:16", "`sum` or", "`sum`"),
        ("stages:\n  a: {read: x, write: {path: o, compression: gz}}", "2:33", "`gzip` or `zstd`", "`gzip`"),
        ("stages:\n  a: {each: {glob: x}}", "2:7", "nothing would use", "`run`"),
        ("stages:\n  a: {each: {glob: x, batch: 2}, parallelism: 2}", "2:23", "both set", "keep one"),
        ("stages:\n  a: {run: x}\n  b: {from: {a: files}}", "3:3", "runs nothing", "`run`"),
        ("", "1:1", "the file must be a mapping", "`stages`"),
    ];
    for (text, place, cause, hint) in cases {
        let problem = parse(text, &[]).unwrap_err();
        assert_eq!(
            problem.place.as_ref().unwrap().to_string(),
            format!("jobs/job.yaml:{place}"),
            "{problem}"
        );
        assert!(problem.message.contains(cause), "{problem}");
        assert!(problem.hint.as_ref().unwrap().contains(hint), "{problem}");
    }
}

/// Its digest is in stored records, and decides whether a later `run --id` means the same job.
#[test]
fn a_plan_keeps_its_json_from_release_to_release() {
    let mut plan = parse("stages: {a: {read: x, write: o}}", &[]).unwrap().plan;
    plan.stages[0].sink =
        Sink::Folder { path: Location::parse(""), side: Side::Cluster, options: Default::default() };
    let released = concat!(
        r#"{"name":"job","params":{},"stages":[{"name":"a","command":null,"#,
        r#""source":{"Files":{"files":[],"unlisted":[],"splits":[]}},"inputs":[],"after":[],"sorted":false,"#,
        r#""parallelism":null,"tasks":0,"sink":{"Folder":{"path":"","side":"Cluster"}},"retries":3,"timeout":null,"#,
        r#""env":{},"needs":{"image":null,"cpu":null,"memory":null,"gpu":null},"pool":0,"is_relay":false}]}"#
    );
    assert_eq!(serde_json::to_string(&plan).unwrap(), released);
}

#[test]
fn stray_arguments_are_refused() {
    let text = "params: {input: a}\nstages: {s: {run: x}}";
    for (arguments, hint) in [
        (&["--inptu", "b"][..], "did you mean `--input`?"),
        (&["--input", "a.txt", "b.txt"], "quote a glob"),
        (&["--detached"], "go before the job file"),
        (&["-d"], "go before the job file"),
        (&["--input"], "--input VALUE"),
    ] {
        let problem = parse(text, arguments).unwrap_err();
        assert!(problem.to_string().contains(hint), "{problem}");
    }
}

#[test]
fn too_many_stages_are_refused() {
    let stages: String = (0..=limits::STAGES).map(|n| format!("  s{n}: {{run: x}}\n")).collect();
    let problem = parse(&format!("stages:\n{stages}"), &[]).unwrap_err();
    assert_eq!(problem.message, "the job has 501 stages, and the limit is 500");
}

#[test]
fn parameters_cannot_blow_a_job_up() {
    let job = |items: &str| {
        format!("params: {{p: {}}}\nstages: {{a: {{run: cat, each: [{items}]}}}}", "x".repeat(100_000))
    };
    for (items, told) in [
        ("'${p}${p}'".to_owned(), "expand this text past 127 KiB"),
        ("'${p}',".repeat(200), "expand the job past 16 MiB"),
    ] {
        let document = Document::parse(Path::new("job.yaml"), job(&items)).unwrap();
        let problem = JobDefinition::from_document(&document, &[], &[]).unwrap_err();
        assert!(problem.message.ends_with(told) && problem.place.is_some(), "{problem}");
    }
}

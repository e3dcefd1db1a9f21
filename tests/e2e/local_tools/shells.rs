//! Scripts under bash, dash and BusyBox, each as the only shell on the path.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::User;

const TOOLS: [&str; 9] = ["cat", "grep", "head", "seq", "sleep", "sort", "tee", "wc", "yes"];

/// Each with what it prints.
const SUCCEEDING: [(&str, &str); 26] = [
    ("{ false || true; } & (sleep 1; echo late) &", "late"),
    ("sleep 600 >/dev/null & echo on", "on"),
    ("false & p=$!; cat <<E &\na\nE\nwait; echo $?", "a 0"),
    ("(sleep 600 >/dev/null &); false & wait || :; echo on", "on"),
    ("set +e; false & wait; echo on", "on"),
    ("if [ -z \"$(false | cat)\" ]; then echo empty; fi; echo $(false | cat) a || :", "empty a"),
    ("f() { x=$(false | cat); }; f || echo failed $(false | cat || echo too) $(false)", "failed too"),
    ("echo $(yes | head -n 1) $(echo a | grep b)", "y"),
    ("set +e; echo a $(false | cat)", "a"),
    ("false || echo $(echo $?)$()", "1"),
    ("set +e; echo $(false; echo on)", "on"),
    ("yes | head -n 1; echo on", "y on"),
    ("yes | cat | head -n 2 | wc -l", "2"),
    ("x=$(yes | head -n 1) y=`yes b | head -n 1`; echo $x $y # | comment", "y b"),
    ("while :; do echo y; done | { read -r line; echo $line; }", "y"),
    ("if seq 100000 | grep -q 1; then echo found; fi", "found"),
    ("if false | true; then echo yes; else echo no; fi; ! false | true && echo negated", "no negated"),
    ("set -u; false | true || echo $?; (exit 3) | (exit 4) | true || echo failed", "1 failed"),
    ("set +e; (exit 5) | true; echo $? | cat; true | true; echo $?", "5 0"),
    ("{ seq 100000 | tee copy || true; } | head -n 1", "1"),
    ("cat <<E | sort\nb | c\na\nE\necho end", "a b | c end"),
    ("x=$(cat <<E | sort\nb\na\nE\n); echo $x", "a b"),
    ("f() { echo \"$2\" | cat; }; f a b | cat", "b"),
    ("case b in a|b) echo '|' | cat;; esac", "|"),
    ("false | true & wait $! || echo failed", "failed"),
    ("for n in 1 2; do [ $n = 2 ] | cat || echo not $n; done", "not 1"),
];

/// Each with its exit code.
const FAILING: [(&str, i32); 22] = [
    ("(echo half; exit 5) &", 5),
    ("(sleep 1; exit 6) >$LAUNCHER_OUTPUT/f &", 6),
    ("for n in 0 3 0; do (exit $n) & done; wait; echo on", 3),
    ("true && (exit 4) | cat &\nwait", 4),
    ("echo \"rows=$( (exit 9) | wc -l)\"", 9),
    ("for x in $( (exit 9) | sort); do :; done", 9),
    ("f() { tee copy; }; seq 100000 | f | head -n 1", 141),
    ("while :; do echo y >>copy; echo y; done | head -n 1", 141),
    ("x=$(false; echo on); echo $x", 1),
    ("x=`false | cat; echo on`; echo $x", 1),
    ("(exit 4) | cat; echo on", 4),
    ("(exit 5) | yes | head -n 1; echo on", 5),
    ("true | (exit 6); echo on", 6),
    ("no-such-command | sort", 127),
    ("f() { false; echo on; }; f | cat", 1),
    ("x=$(false | cat); echo on", 1),
    ("echo 1 | while read x; do false | cat; echo on; done", 1),
    ("yes | head -n 1; false; echo on", 1),
    ("sh -c 'kill -PIPE $$'; echo on", 141),
    ("sh -c 'echo half; kill -PIPE $$' | sort", 141),
    ("sh -c 'echo half; kill -PIPE $$' | head -n 5", 141),
    ("seq 100000 | tee copy | head -n 1", 141),
];

fn user_with_only(shell: &str) -> User {
    let user = User::new();
    std::fs::create_dir(user.path("bin")).unwrap();
    let link = |name: &str, program: &str| {
        let found = user.script(&[], &format!("type -P {program}")).exits(0).stdout();
        symlink(found.trim(), user.path("bin").join(name)).unwrap();
    };
    TOOLS.iter().for_each(|tool| link(tool, tool));
    link("sh", shell);
    if shell == "bash" {
        link("bash", shell);
    }
    user.configure(&format!("containerized.taskmanager.env.PATH: {}\n", user.path("bin").display()));
    user
}

fn check(shell: &str, succeeding: &[(&str, &str)], failing: &[(&str, i32)]) {
    let user = user_with_only(shell);
    let save = |script: &str| {
        user.write("job.yaml", json!({"stages": {"a": {"run": script, "retries": 0}}}).to_string());
    };
    for (script, printed) in SUCCEEDING.iter().chain(succeeding) {
        save(script);
        let run = user.launcher("run job.yaml");
        let words: Vec<_> = run.stdout().split_whitespace().map(str::to_owned).collect();
        assert_eq!((run.code, &*words.join(" ")), (Some(0), *printed), "{script}\n{}", run.stderr);
    }
    for (script, code) in FAILING.iter().chain(failing) {
        save(script);
        let run = user.launcher("run -o json job.yaml");
        assert_eq!(
            (run.code, &run.json()["failures"][0]["exitCode"]),
            (Some(1), &json!(code)),
            "{script}\n{}",
            run.stderr
        );
    }
}

#[test]
fn bash_fails_for_any_part_and_forgives_only_a_reader_that_left() {
    let succeeding = [
        ("head -n 1 < <(yes); cat <(echo a | cat) <(false || true)", "y a"),
        ("seq 2 | tee >(sleep 1; sort -r) >/dev/null", "2 1"),
        ("set +e; (exit 3) | true; echo ${PIPESTATUS[@]} | cat; cat <(false)\necho $LINENO", "3 0 2"),
        ("[[ b =~ ^(a|b)$ ]] && echo $((1 | 2)) |& cat", "3"),
        ("exec 3< <(echo ready; exec sleep 600); read a <&3; kill $!; echo $a", "ready"),
        ("mapfile < <(exit 4); wait $! || echo handled", "handled"),
        ("if cat <(false); then echo a; fi; cat < <(false) || true; echo b 2> >(grep x >&2)", "a b"),
        ("f() { echo a | cat; }; export -f f; bash -c f", "a"),
    ];
    let failing = [
        ("seq 100000 | tee >(head -n 1 >&2) | wc -l", 141),
        ("sort <(echo half; exit 7)", 7),
        ("echo a | tee >(cat; exit 8) >/dev/null", 8),
        ("[[ a = b ]]; echo on", 1),
        ("sleep 9 & cat < <(exit 4); kill $!", 4),
    ];
    check("bash", &succeeding, &failing);
}

#[test]
fn dash_does_the_same_without_pipefail() {
    check("dash", &[], &[("echo 'open | cat", 2)]);
}

#[test]
fn busybox_does_the_same() {
    check("busybox", &[], &[("sort <(echo half; exit 7)", 7)]);
}

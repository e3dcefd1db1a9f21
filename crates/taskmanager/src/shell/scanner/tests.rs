//! What the scanner finds in scripts, and what it leaves alone.

use super::*;

/// Each pipeline, with its parts between brackets.
fn pipelines(script: &str) -> Option<String> {
    let shown = |pipeline: &Pipeline| {
        pipeline.parts.iter().map(|part| format!("[{}]", &script[part.range.clone()])).collect::<String>()
    };
    Some(scan(script, true)?.pipelines.iter().map(shown).collect::<Vec<_>>().join(" "))
}

#[test]
fn pipelines_are_found_at_any_depth() {
    for (script, found) in [
        ("a && ! b 2>&1 |\n # c | d\n é >| f || g", "[b 2>&1][é >| f]"),
        ("if a | b; then c; fi >f |& d", "[a][b] [if a | b; then c; fi >f][d]"),
        ("x=\"$(a | b)\" y=`c | d`", "[a][b] [c][d]"),
        ("cat <<-'E' | b\n\tc | d\n\tE\ne | f", "[cat <<-'E'][b] [e][f]"),
        ("case $x in (a|b) c | d;; e|f) g;; esac", "[c][d]"),
        ("f() { a | b; }; function g { for x in y; do c | d; done }", "[a][b] [c][d]"),
        ("for ((i = 0; i < 3; i++)); do a; done | b", "[for ((i = 0; i < 3; i++)); do a; done][b]"),
        ("((a | b) | c); time d < <(e | f)", "[a][b] [(a | b)][c] [e][f]"),
    ] {
        assert_eq!(pipelines(script).as_deref(), Some(found), "{script}");
    }
}

#[test]
fn a_part_that_plainly_writes_files_is_known() {
    let writes = |script: &str| scan(script, true).unwrap().pipelines.pop().unwrap().parts[0].writes_files;
    for script in [
        "sudo /bin/tee f | h",
        "f() { tee g; }; f | h",
        "A=1 cp -rv d e | h",
        "tar -czvf a d | h",
        "{ a >>f; b; } | h",
        r#"awk '{print > "f"; print}' | h"#,
    ] {
        assert!(writes(script), "{script}");
    }
    for script in [
        "grep cp f 2>log | h",
        "tar tvf a | h",
        "tar xOf a v | h",
        "a >/dev/null 2>&1 | h",
        "awk '$1 > 2' | h",
    ] {
        assert!(!writes(script), "{script}");
    }
}

fn checks_background_command(rest: &str) -> bool {
    let found = scan(&format!("false & {rest}"), true).unwrap();
    found.unheard.contains(&(0.."false ".len()))
}

#[test]
fn a_mere_mention_of_kill_or_wait_leaves_background_commands_checked() {
    for rest in [
        "grep skill f",
        "grep kill f; wait",
        "true # await the result",
        "echo wait disown",
        "./kill-list >waiting",
        "cat <<E\nkill\nE",
        "timeout --kill-after=1 5 a",
        "trap 'echo please wait' EXIT",
    ] {
        assert!(checks_background_command(rest), "{rest}");
    }
}

#[test]
fn a_script_that_kills_or_waits_by_id_is_left_its_background_commands() {
    for rest in [
        "kill %1",
        "wait; /bin/kill 1",
        "disown",
        "wait -n",
        "A=1 pkill a",
        "jobs -p | xargs -r kill",
        "f() { kill 0; }",
        "trap 'kill $(jobs -p)' EXIT",
        "trap -- 'for p in $all; do kill $p; done' EXIT",
        "sudo sh -c \"a && kill $p\"",
    ] {
        assert!(!checks_background_command(rest), "{rest}");
    }
}

#[test]
fn other_bars_are_left_alone() {
    for script in [
        r#"a 'b | c' "d \" | e" f\|g $'h\' | i' # j | k"#,
        "[[ $a =~ ^(#b|c)$ || -z $d ]] && (( e | 1 )) && f=$(( (g | 2) << 1 ))",
        "a=(b 'c | d' # e | f\n) g ${h//|/'}'} @(i|j) a#b",
    ] {
        assert_eq!(pipelines(script).as_deref(), Some(""), "{script}");
    }
}

#[test]
fn what_is_not_understood_is_not_guessed_at() {
    for script in [
        "a | 'b",
        "if a | b; then c",
        "a | | b",
        "a | b )",
        "coproc a | b",
        &"$(".repeat(50_000),
        &"( ".repeat(50_000),
    ] {
        assert_eq!(pipelines(script), None);
    }
}

#[test]
fn any_text_is_scanned_to_an_end() {
    let tokens: Vec<_> =
        "a|é| |\n|;|&|(|)|{|}|$|'|\"|`|\\|<|>|#|=|[[ | ]]|case | in |esac|for |do |done|if |fi"
            .split('|')
            .chain(["|"])
            .collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let script: String = (0..random.usize(..12)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        let parts = scan(&script, random.bool())
            .into_iter()
            .flat_map(|found| found.pipelines)
            .flat_map(|pipeline| pipeline.parts);
        for part in parts {
            assert!(!script[part.range].is_empty(), "{script}");
        }
    }
}

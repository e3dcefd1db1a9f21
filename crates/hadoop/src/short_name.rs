//! Maps a Kerberos principal to a user's name, by the rules in `hadoop.security.auth_to_local`.

use launcher_model::Problem;
use regex_lite::{Captures, Regex};

use crate::HadoopConfig;

const KEY: &str = "hadoop.security.auth_to_local";
/// A rule is `DEFAULT`, or `RULE:[PARTS:FORMAT](FILTER)s/FROM/TO/g/L`, where all after the brackets is optional.
const GRAMMAR: &str = r"(?x) ^\s* (?: DEFAULT
    | RULE: \[ (?<parts>\d+) : (?<format>[^\]]*) \]
      (?: \( (?<filter>[^)]*) \) )?
      (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<all>g)? )?
    ) /? (?<lower>L)?";

/// Without a rule that applies, the name is the principal's first part. The cluster decides whether it accepts that.
pub fn short_name(config: &HadoopConfig, principal: &str) -> String {
    let first_part = || principal.split(['/', '@']).next().unwrap_or_default().to_owned();
    match by_rules(config.get(KEY).unwrap_or_default(), principal, default_realm().as_deref()) {
        Ok(name) => name.unwrap_or_else(first_part),
        Err(problem) => {
            tracing::warn!("{}", problem.to_reason());
            first_part()
        }
    }
}

fn default_realm() -> Option<String> {
    let file = std::env::var("KRB5_CONFIG").unwrap_or_else(|_| "/etc/krb5.conf".to_owned());
    let settings = std::fs::read_to_string(file).ok()?;
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(key, _)| key.trim() == "default_realm").map(|(_, realm)| realm.trim().to_owned())
}

/// Returns `None` if the principal's first part is to be the name.
fn by_rules(rules: &str, principal: &str, default_realm: Option<&str>) -> Result<Option<String>, Problem> {
    let Some((name, realm)) = principal.split_once('@') else { return Ok(None) };
    // A format's `$0` is the realm, and `$1` the first part.
    let parts: Vec<_> = std::iter::once(realm).chain(name.split('/')).collect();
    let grammar = compile(GRAMMAR)?;
    let mut rest = rules.trim();
    while !rest.is_empty() {
        let rule = grammar.captures(rest).ok_or_else(|| unreadable(rest.trim_start()))?;
        let is_default = rule.name("parts").is_none();
        if is_default && default_realm.is_none_or(|default| default == realm) {
            break;
        }
        if let Some(user) = apply(&rule, &parts)? {
            return Ok(Some(if rule.name("lower").is_some() { user.to_lowercase() } else { user }));
        }
        rest = &rest[rule[0].len()..];
    }
    Ok(None)
}
fn apply(rule: &Captures<'_>, parts: &[&str]) -> Result<Option<String>, Problem> {
    let field = |name| rule.name(name).map(|found| found.as_str());
    if field("parts").and_then(|count| count.parse().ok()) != Some(parts.len() - 1) {
        return Ok(None);
    }
    let reference = compile(r"\$(\d+)")?;
    let part = |found: &Captures<'_>| {
        let index: usize = found[1].parse().unwrap_or(usize::MAX);
        parts.get(index).copied().unwrap_or_default()
    };
    let base = reference.replace_all(&rule["format"], part);
    if let Some(filter) = field("filter")
        && !compile(&format!("^(?:{filter})$"))?.is_match(&base)
    {
        return Ok(None);
    }
    let (Some(from), Some(to)) = (field("from"), field("to")) else { return Ok(Some(base.into_owned())) };
    // In Java `$1_x` is a group and then text, which needs braces here.
    let to = reference.replace_all(to, "$${$1}");
    let limit = if field("all").is_some() { 0 } else { 1 };
    Ok(Some(compile(from)?.replacen(&base, limit, &*to).into_owned()))
}

/// Java quotes text between `\Q` and `\E`, as Cloudera's generated rules do.
fn compile(pattern: &str) -> Result<Regex, Problem> {
    let mut pieces = pattern.split(r"\Q");
    let mut unquoted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (literal, rest) = piece.split_once(r"\E").unwrap_or((piece, ""));
        unquoted += &regex_lite::escape(literal);
        unquoted += rest;
    }
    Regex::new(&unquoted).map_err(|_| unreadable(pattern))
}

fn unreadable(text: &str) -> Problem {
    let start = text.lines().next().unwrap_or_default();
    Problem::new(format!("cannot read `{start}` in `{KEY}`"))
        .hint(format!("give a rule that maps your principal, with -Dflink.hadoop.{KEY}=RULE"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_applies_gives_the_name() {
        let rules = r"
            RULE:[2:$1/$2@$0](etl/.*@CORP)s/.*/pipeline/
            RULE:[1:$1@$0](.*@\QAD.CORP\E$)s/@\QAD.CORP\E$///L
            RULE:[1:$1@$0](.*@DOTS)s/[.@]/_/g
            RULE:[1:$0:$1](GUEST:.*)s/GUEST:(.*)/$1_guest/
            DEFAULT
            RULE:[1:$1](.*)s/.*/nobody/";
        let cases = [
            ("etl/host@CORP", Some("pipeline")),
            ("JDoe@AD.CORP", Some("jdoe")),
            ("JDoe@ADxCORP", Some("nobody")),
            ("a.b@DOTS", Some("a_b_DOTS")),
            ("eve@GUEST", Some("eve_guest")),
            ("alice@CORP", None),
            ("plain", None),
        ];
        for (principal, user) in cases {
            assert_eq!(by_rules(rules, principal, Some("CORP")).unwrap().as_deref(), user, "{principal}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_read_is_named() {
        assert!(by_rules("RULE:1\nDEFAULT", "a@B", None).unwrap_err().message.contains("`RULE:1`"));
    }
}

//! What a NodeManager is told to run.

use launcher_model::HdfsUrl;

use crate::config::host_of;
use crate::proto::launch::{File, Variable};
use crate::proto::local_file::{Kind, Url, Visibility};
use crate::proto::{Launch, LocalFile};
use crate::{FileStatus, Tokens};

impl Launch {
    /// A shell reads `command`, so no user's text belongs in it.
    pub fn new(command: &str, tokens: &Tokens) -> Self {
        let command = vec![format!("exec {command} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr")];
        Self { command, tokens: Some(tokens.encode()), ..Self::default() }
    }

    /// Puts a file in the working directory. If it `is_shared`, the node caches it for the user's next application.
    pub fn add_file(&mut self, name: &str, url: &HdfsUrl, status: &FileStatus, is_shared: bool) {
        let host = host_of(&url.authority);
        let port = url.authority[host.len()..].trim_start_matches(':').parse().ok();
        let source = LocalFile {
            url: Url { scheme: "hdfs".to_owned(), host: Some(host.to_owned()), port, path: url.path.clone() },
            size: status.length as i64,
            modified_ms: status.modification_time as i64,
            kind: Kind::File.into(),
            visibility: if is_shared { Visibility::Private } else { Visibility::Application }.into(),
        };
        self.files.push(File { name: name.to_owned(), source });
    }

    pub fn set_tokens(&mut self, tokens: &Tokens) {
        self.tokens = Some(tokens.encode());
    }

    /// The node expands the variables in `value`, so that must come from the cluster's own configuration.
    pub fn add_node_variable(&mut self, name: &str, value: &str) {
        self.environment.push(Variable { name: name.to_owned(), value: value.to_owned() });
    }

    /// The container gets `value` as it is. `name` must pass [`is_variable_name`].
    pub fn add_variable(&mut self, name: &str, value: &str) {
        self.environment.retain(|earlier| earlier.name != name);
        self.environment.push(Variable { name: name.to_owned(), value: escape(value) });
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A NodeManager replaces `{{`, `}}`, `<LOG_DIR>` and the like, then writes `export NAME="value"` into a script.
/// An empty `""` breaks up those markers, and the shell removes it again.
fn escape(value: &str) -> String {
    let escaped = value.chars().map(|c| match c {
        '"' | '$' | '`' | '\\' => format!("\\{c}"),
        '{' | '}' | '<' => format!("{c}\"\""),
        _ => c.to_string(),
    });
    escaped.collect()
}

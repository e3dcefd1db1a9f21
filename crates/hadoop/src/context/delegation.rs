//! Gets the delegation tokens with which containers reach HDFS, and replaces them before they expire.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use launcher_model::{HdfsUrl, Problem, text};
use tokio::process::Command;

use super::{Context, Keytab, Login, NAME_NODE_PROTOCOL, NameNodes};
use crate::config::host_of;
use crate::proto::{DelegationReply, DelegationRequest};
use crate::sasl::ServicePrincipal;
use crate::tokens::{HDFS_KIND, RESOURCE_MANAGER_KIND};
use crate::{Error, Tokens};

const TOKEN_FETCHER: &str = "org.apache.hadoop.hdfs.tools.DelegationTokenFetcher";
const TOOL_TIMEOUT: Duration = Duration::from_secs(120);

/// What a container needs to get tokens by itself. Its binary cannot load Kerberos, so it runs the node's tools.
pub struct TokenRenewal<'a> {
    pub keytab: Keytab,
    pub java: &'a Path,
    /// This holds Hadoop's libraries and its configuration.
    pub class_path: &'a str,
    /// The ticket and the fetched token are kept here, so only this user may enter it.
    pub folder: &'a Path,
}

impl Context {
    /// Gets the tokens that containers need for the file systems of these URLs. The ResourceManager keeps them renewed.
    pub async fn delegation_tokens(
        &self,
        urls: impl IntoIterator<Item = &HdfsUrl>,
    ) -> Result<Tokens, Problem> {
        match &self.login {
            Login::Simple | Login::Container => return Ok(Tokens::default()),
            Login::Tokens(tokens) => return self.pass_on(tokens.clone(), urls),
            Login::Kerberos { .. } => {}
        }
        let resource_manager = &self.config.resource_managers("address", 0)?[0];
        let renewer =
            ServicePrincipal::of_resource_manager(&self.config).on_host(host_of(resource_manager))?;
        let mut tokens = Tokens::default();
        for authority in self.authorities(urls)? {
            let NameNodes { addresses, token_services } = self.name_nodes(&authority);
            let credentials = self.credentials(ServicePrincipal::of_name_node(&self.config));
            let mut channel = self.channel("the NameNode", NAME_NODE_PROTOCOL, addresses, credentials);
            let request = DelegationRequest { renewer: renewer.clone() };
            let reply: DelegationReply = channel.call("getDelegationToken", &request).await?;
            let token = reply
                .token
                .ok_or_else(|| Error::security(format!("{authority} gives no delegation token")))?;
            tokens.put(&token, &token_services);
        }
        Ok(tokens)
    }

    /// A token cannot get another, so containers get the client's own, under each name that they may look for.
    fn pass_on<'a>(
        &self,
        mut tokens: Tokens,
        urls: impl IntoIterator<Item = &'a HdfsUrl>,
    ) -> Result<Tokens, Problem> {
        for authority in self.authorities(urls)? {
            let services = self.name_nodes(&authority).token_services;
            let token = tokens.for_name_node(&services).cloned().ok_or_else(|| {
                Problem::new(format!("the token file has no token for {authority}"))
                    .hint("have the workflow tool add one, or run `kinit`")
            })?;
            tokens.put(&token, &services);
        }
        // With this one, a task could submit and kill applications.
        tokens.0.retain(|token| token.kind != RESOURCE_MANAGER_KIND);
        Ok(tokens)
    }

    fn authorities<'a>(
        &self,
        urls: impl IntoIterator<Item = &'a HdfsUrl>,
    ) -> Result<BTreeSet<String>, Problem> {
        urls.into_iter().map(|url| Ok(self.qualify(url)?.authority)).collect()
    }

    pub fn acts_for_another_user(&self) -> bool {
        matches!(self.login, Login::Kerberos { on_behalf_of: Some(_), .. })
    }

    /// Whether the tokens are someone else's, who still needs them when the application has ended.
    pub fn borrows_tokens(&self) -> bool {
        matches!(self.login, Login::Tokens(_))
    }

    /// Nobody renews a token that a container has fetched, so it is replaced well within its first period.
    pub fn token_replacement_interval(&self) -> Duration {
        const DAY_MILLIS: u64 = 86_400_000;
        let millis = |name| self.config.get(&format!("dfs.namenode.delegation.token.{name}"))?.parse().ok();
        let shortest =
            ["renew-interval", "max-lifetime"].into_iter().filter_map(millis).fold(DAY_MILLIS, u64::min);
        Duration::from_millis(shortest / 8)
    }

    /// Puts new tokens for the file systems of these URLs in place of those in `tokens`.
    pub async fn replace_tokens(
        &self,
        urls: &[HdfsUrl],
        renewal: &TokenRenewal<'_>,
        tokens: &mut Tokens,
    ) -> Result<(), Problem> {
        let ticket = renewal.folder.join("ticket");
        let mut kinit = Command::new("kinit");
        kinit.arg("-kt").arg(&renewal.keytab.file).arg("--").arg(&renewal.keytab.principal);
        run(kinit, &ticket).await?;

        for authority in self.authorities(urls)? {
            let file = renewal.folder.join("token");
            run(renewal.fetcher(&authority, &file), &ticket).await?;
            let fetched = Tokens::read(&file)?;
            let token = fetched
                .of_kind(HDFS_KIND)
                .ok_or_else(|| Problem::new(format!("{authority} gave no token")))?;
            tokens.put(token, &self.name_nodes(&authority).token_services);
        }
        Ok(())
    }
}

impl TokenRenewal<'_> {
    /// This is what `hdfs fetchdt` runs.
    fn fetcher(&self, authority: &str, file: &Path) -> Command {
        let mut java = Command::new(self.java);
        // YARN counts the virtual memory of this JVM against the container.
        java.args(["-Xmx64m", "-XX:MaxRAM=256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
        java.args(["-XX:CompressedClassSpaceSize=32m", "-XX:ReservedCodeCacheSize=16m"])
            .env("MALLOC_ARENA_MAX", "1");
        if let Ok(settings) = std::env::var("KRB5_CONFIG") {
            java.arg(format!("-Djava.security.krb5.conf={settings}"));
        }
        java.args(["-cp", self.class_path, TOKEN_FETCHER, "-fs", &format!("hdfs://{authority}")]).arg(file);
        java
    }
}

async fn run(mut tool: Command, ticket: &Path) -> Result<(), Problem> {
    let name = tool.as_std().get_program().to_string_lossy().into_owned();
    tool.env("KRB5CCNAME", ticket)
        .env_remove("HADOOP_TOKEN_FILE_LOCATION")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = match tokio::time::timeout(TOOL_TIMEOUT, tool.output()).await {
        Ok(output) => output.map_err(|error| Problem::new(format!("cannot run `{name}`: {error}")))?,
        Err(_) => return Err(Problem::new(format!("`{name}` took over {}", text::duration(TOOL_TIMEOUT)))),
    };
    if output.status.success() {
        return Ok(());
    }
    let printed = crate::error::without_stack_trace(&String::from_utf8_lossy(&output.stderr));
    Err(Problem::new(format!("`{name}` failed: {}", text::tail(&printed, 500))))
}

//! Finds the Hadoop cluster that a client's options name, logs in, and finds the user's folder on HDFS.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use launcher_config::{Config, options};
use launcher_deployer::Site;
use launcher_hadoop::{Context, HadoopConfig, Hdfs, Keytab};
use launcher_model::{HdfsUrl, JobId, Problem};

use crate::folder::{self, JobFolder};
use crate::store::DRAFT_PREFIX;

pub struct Cluster {
    pub context: Arc<Context>,
    pub hdfs: Hdfs,
    /// This is the user's `.launcher` folder.
    pub home: HdfsUrl,
    pub site: Site,
}

impl Cluster {
    /// Blocks while it logs in.
    pub fn from_config(config: &Config) -> Result<Self, Problem> {
        let directory = hadoop_directory(config)?;
        let overrides = hadoop_overrides(config);
        let keytab = keytab(config)?;
        let hadoop = HadoopConfig::load(&directory, &overrides)?;
        let context = Context::log_in(hadoop, keytab.clone(), config.get(&options::CLIENT_TIMEOUT))?;

        let default_homes =
            HdfsUrl::on_default(context.config.get("dfs.user.home.dir.prefix").unwrap_or("/user"));
        let homes = hdfs_option(config, &options::YARN_STAGING)?.unwrap_or(default_homes);
        let no_home = |problem: Problem| problem.hint("set `yarn.staging-directory` to an hdfs:// URL");
        let home = context.qualify(&homes.join(&context.user).join(".launcher")).map_err(no_home)?;

        Ok(Self {
            hdfs: context.hdfs(&home)?,
            context: Arc::new(context),
            home,
            site: site(config, &directory, keytab, overrides),
        })
    }

    pub fn jobs(&self) -> HdfsUrl {
        self.home.join("jobs")
    }

    pub fn job_folder(&self, id: &JobId) -> JobFolder {
        JobFolder { hdfs: self.hdfs.clone(), url: self.jobs().join(id.as_str()) }
    }

    /// A job's folder is built here, and then renamed.
    pub fn draft_folder(&self, run: &str) -> JobFolder {
        JobFolder { hdfs: self.hdfs.clone(), url: self.jobs().join(&format!("{DRAFT_PREFIX}{run}")) }
    }

    pub async fn job_ids(&self) -> Result<Vec<JobId>, Problem> {
        let names = folder::names_in(&self.hdfs, &self.jobs()).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

fn hadoop_directory(config: &Config) -> Result<PathBuf, Problem> {
    let directory = config.path(&options::HADOOP_CONF_DIR).or_else(HadoopConfig::find_directory);
    directory.ok_or_else(|| {
        Problem::new("there is no Hadoop configuration")
            .hint("set HADOOP_CONF_DIR to the folder with the cluster's core-site.xml and yarn-site.xml")
    })
}

/// Returns the Hadoop properties that the client's options set on top of Hadoop's own files.
fn hadoop_overrides(config: &Config) -> Vec<(String, String)> {
    let mut overrides: Vec<_> = config.pairs(&options::HADOOP_PROPERTIES).into_iter().collect();
    for (key, value) in config.pairs(&options::YARN_PROPERTIES) {
        overrides.push((format!("yarn.{key}"), value));
    }
    overrides
}

/// Returns the options with which a later command reaches the same cluster as the same user.
fn site(config: &Config, directory: &Path, keytab: Option<Keytab>, overrides: Vec<(String, String)>) -> Site {
    let mut site = Site::new();
    let mut set = |key: &str, value: String| site.insert(key.to_owned(), value);
    set(options::TARGET.key, crate::NAME.to_owned());
    set(options::HADOOP_CONF_DIR.key, directory.display().to_string());
    if let Some(staging) = config.find(&options::YARN_STAGING) {
        set(options::YARN_STAGING.key, staging);
    }
    if let Some(keytab) = keytab {
        set(options::KEYTAB.key, keytab.file.display().to_string());
        set(options::PRINCIPAL.key, keytab.principal);
    }
    for (key, value) in overrides {
        if HadoopConfig::is_for_connecting(&key) {
            set(&format!("{}.{key}", options::HADOOP_PROPERTIES.key), value);
        }
    }
    site
}

pub fn keytab(config: &Config) -> Result<Option<Keytab>, Problem> {
    let (set, unset) = match (config.path(&options::KEYTAB), config.find(&options::PRINCIPAL)) {
        (Some(file), Some(principal)) => return Ok(Some(Keytab { file, principal })),
        (None, None) => return Ok(None),
        (Some(_), None) => (&options::KEYTAB.declaration, &options::PRINCIPAL.declaration),
        (None, Some(_)) => (&options::PRINCIPAL.declaration, &options::KEYTAB.declaration),
    };
    let problem = Problem::new(format!("`{}` needs `{}` too", set.key, unset.key));
    Err(config.blame(set, problem.hint("set both, or neither to use the ticket from `kinit`")))
}

/// Reads an option that holds a URL, or an absolute path on the default file system.
pub fn hdfs_option(config: &Config, option: &options::Optional<String>) -> Result<Option<HdfsUrl>, Problem> {
    let Some(text) = config.find(option) else { return Ok(None) };
    if let Some(url) = HdfsUrl::parse(&text) {
        return Ok(Some(url));
    }
    if text.starts_with('/') {
        return Ok(Some(HdfsUrl::on_default(&text)));
    }
    let problem = Problem::new(format!("`{}` cannot be `{text}`", option.key));
    Err(config.blame(option, problem.hint("give an hdfs:// URL, or an absolute path on HDFS")))
}

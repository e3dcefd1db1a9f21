//! From a client's options to a Hadoop cluster, a user on it, and that user's folder.

use std::sync::Arc;

use launcher_config::{Config, options};
use launcher_deployer::Site;
use launcher_hadoop::{Context, HadoopConfig, Hdfs, Keytab};
use launcher_model::{HdfsUrl, JobId, Problem};

use crate::folder::{self, JobFolder};

pub struct Cluster {
    pub context: Arc<Context>,
    pub hdfs: Hdfs,
    /// The user's `.launcher`.
    pub home: HdfsUrl,
    pub site: Site,
}

impl Cluster {
    /// Blocks while it logs in.
    pub fn from_config(config: &Config) -> Result<Self, Problem> {
        let directory =
            config.path(&options::HADOOP_CONF_DIR).or_else(HadoopConfig::find_directory).ok_or_else(
                || {
                    Problem::new("there is no Hadoop configuration")
                .hint("set HADOOP_CONF_DIR to the folder with the cluster's core-site.xml and yarn-site.xml")
                },
            )?;
        let of_yarn = config
            .pairs(&options::YARN_PROPERTIES)
            .into_iter()
            .map(|(key, value)| (format!("yarn.{key}"), value));
        let overrides: Vec<_> =
            config.pairs(&options::HADOOP_PROPERTIES).into_iter().chain(of_yarn).collect();
        let keytab = keytab(config)?;
        let hadoop = HadoopConfig::load(&directory, &overrides)?;
        let context = Context::log_in(hadoop, keytab.clone(), config.get(&options::CLIENT_TIMEOUT))?;

        let staging = config.find(&options::YARN_STAGING);
        let homes = HdfsUrl::on_default(context.config.get("dfs.user.home.dir.prefix").unwrap_or("/user"));
        let homes = hdfs_option(config, &options::YARN_STAGING)?.unwrap_or(homes);
        let home = context.qualify(&homes)?.join(&context.user).join(".launcher");

        let site = [
            (options::TARGET.0.key, Some(crate::NAME.to_owned())),
            (options::HADOOP_CONF_DIR.0.key, Some(directory.display().to_string())),
            (options::YARN_STAGING.0.key, staging),
            (options::KEYTAB.0.key, keytab.as_ref().map(|keytab| keytab.file.display().to_string())),
            (options::PRINCIPAL.0.key, keytab.map(|keytab| keytab.principal)),
        ];
        let site = site.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let overrides = overrides.into_iter().filter(|(key, _)| HadoopConfig::is_for_connecting(key));
        let overrides =
            overrides.map(|(key, value)| (format!("{}.{key}", options::HADOOP_PROPERTIES.0.key), value));
        Ok(Self {
            hdfs: context.hdfs(&home)?,
            context: Arc::new(context),
            home,
            site: site.chain(overrides).collect(),
        })
    }

    pub fn jobs(&self) -> HdfsUrl {
        self.home.join("jobs")
    }

    pub fn job_folder(&self, id: &JobId) -> JobFolder {
        JobFolder { hdfs: self.hdfs.clone(), url: self.jobs().join(id.as_str()) }
    }

    pub async fn job_ids(&self) -> Result<Vec<JobId>, Problem> {
        let names = folder::names_in(&self.hdfs, &self.jobs()).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

fn keytab(config: &Config) -> Result<Option<Keytab>, Problem> {
    let (set, unset) = match (config.path(&options::KEYTAB), config.find(&options::PRINCIPAL)) {
        (Some(file), Some(principal)) => return Ok(Some(Keytab { file, principal })),
        (None, None) => return Ok(None),
        (Some(_), None) => (&options::KEYTAB.0, &options::PRINCIPAL.0),
        (None, Some(_)) => (&options::PRINCIPAL.0, &options::KEYTAB.0),
    };
    let problem = Problem::new(format!("`{}` needs `{}` too", set.key, unset.key));
    Err(config.blame(set, problem.hint("set both, or neither to use the ticket from `kinit`")))
}

/// A URL, or an absolute path on the default file system.
pub fn hdfs_option(config: &Config, option: &options::Optional<String>) -> Result<Option<HdfsUrl>, Problem> {
    let Some(text) = config.find(option) else { return Ok(None) };
    let url = HdfsUrl::parse(&text).or_else(|| text.starts_with('/').then(|| HdfsUrl::on_default(&text)));
    url.map(Some).ok_or_else(|| {
        let problem = Problem::new(format!("`{}` cannot be `{text}`", option.0.key));
        config.blame(&option.0, problem.hint("give an hdfs:// URL, or an absolute path on HDFS"))
    })
}

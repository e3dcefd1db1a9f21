//! Resolves `viewfs://` URLs by the mount tables in Hadoop's configuration.

use std::path::Path;

use launcher_model::{HdfsUrl, Problem};

use crate::HadoopConfig;

/// Returns the URL on HDFS that a path in a view stands for.
pub fn resolve(config: &HadoopConfig, view: &HdfsUrl) -> Result<HdfsUrl, Problem> {
    let prefix = key_prefix(config, view);
    let refuse = |cause: String| {
        Problem::new(format!("{view} {cause}"))
            .hint("name a folder within one mount, or give its hdfs:// URL")
    };
    let mut mounts = Vec::new();
    for (key, target) in &config.0 {
        match key.strip_prefix(&prefix) {
            Some("linkFallback" | "linkMergeSlash") => mounts.push((Path::new("/"), target)),
            Some(link) if link.starts_with("link.") => {
                mounts.push((Path::new(&link["link.".len()..]), target))
            }
            Some(link) if link.starts_with("link") => {
                return Err(refuse(format!(
                    "is in a mount table with `{link}`, which the launcher cannot follow"
                )));
            }
            _ => {}
        }
    }
    // A listing or a rename would pass over a mount further down.
    let path = Path::new(&view.path);
    let fixed_part = path.ancestors().find(|folder| !has_wildcard(folder)).unwrap_or(path);
    if let Some((inner, _)) =
        mounts.iter().find(|(mount, _)| mount.starts_with(fixed_part) && *mount != fixed_part)
    {
        return Err(refuse(format!("spans the mount {}", inner.display())));
    }
    let around = mounts.iter().filter_map(|(mount, target)| Some((path.strip_prefix(mount).ok()?, *target)));
    let Some((rest, target)) = around.min_by_key(|(rest, _)| rest.as_os_str().len()) else {
        return Err(refuse(format!("is in no mount of `{prefix}link.*`")));
    };
    match HdfsUrl::parse(target) {
        Some(root) if !root.is_view => Ok(root.join(&rest.to_string_lossy())),
        _ => Err(refuse(format!("is mounted from {target}, which is not on HDFS"))),
    }
}

/// Returns the folders on HDFS that are mounted in a view.
pub fn targets(config: &HadoopConfig, view: &HdfsUrl) -> Vec<HdfsUrl> {
    let prefix = key_prefix(config, view) + "link";
    let links = config.0.iter().filter(|(key, _)| key.starts_with(&prefix));
    links.filter_map(|(_, target)| HdfsUrl::parse(target)).filter(|target| !target.is_view).collect()
}

fn key_prefix(config: &HadoopConfig, view: &HdfsUrl) -> String {
    let table = match view.authority.as_str() {
        "" => config.get("fs.viewfs.mounttable.default.name.key").unwrap_or("default"),
        name => name,
    };
    format!("fs.viewfs.mounttable.{table}.")
}

fn has_wildcard(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '[', '{'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(url: &str) -> Result<String, String> {
        let links = [
            ("c.link./data", "hdfs://one/warehouse"),
            ("c.link./data/new", "hdfs://two:9000/"),
            ("c.link./cloud", "s3a://bucket"),
            ("c.linkFallback", "hdfs://rest/"),
            ("default.link./user", "hdfs://homes/u"),
            ("r.linkRegex.^/x", "hdfs://one/"),
        ];
        let config = links.map(|(key, value)| (format!("fs.viewfs.mounttable.{key}"), value.to_owned()));
        let resolved = resolve(&HadoopConfig(config.into()), &HdfsUrl::parse(url).unwrap());
        resolved.map(|url| url.to_string()).map_err(|problem| problem.message)
    }

    #[test]
    fn the_innermost_mount_applies() {
        let cases = [
            ("viewfs://c/data/old/*.gz", "hdfs://one/warehouse/old/*.gz"),
            ("viewfs://c/data/new/a", "hdfs://two:9000/a"),
            ("viewfs://c/database", "hdfs://rest/database"),
            ("viewfs:///user", "hdfs://homes/u"),
        ];
        for (view, real) in cases {
            assert_eq!(resolved(view).as_deref(), Ok(real));
        }
    }

    #[test]
    fn what_is_not_within_one_mount_on_hdfs_is_refused() {
        let cases = [
            ("viewfs://c/data", "spans the mount /data/new"),
            ("viewfs://c/data/*/a", "spans the mount /data/new"),
            ("viewfs://c/cloud/a", "s3a://bucket, which is not on HDFS"),
            ("viewfs:///tmp", "is in no mount"),
            ("viewfs://r/x", "`linkRegex.^/x`"),
        ];
        for (view, told) in cases {
            assert!(resolved(view).unwrap_err().contains(told), "{view}");
        }
    }
}

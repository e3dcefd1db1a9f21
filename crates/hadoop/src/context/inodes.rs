//! The inode numbers of files on HDFS, which the HDFS library leaves out of its listings.

use std::collections::HashMap;

use launcher_model::{HdfsUrl, Problem};

use super::{Context, Login, NAME_NODE_PROTOCOL, NameNodes};
use crate::Tokens;
use crate::ipc::{Channel, Credentials};
use crate::proto::listing_reply::File;
use crate::proto::{ListingReply, ListingRequest};
use crate::sasl::ServicePrincipal;

/// Lists files with their inode numbers, by calling one file system's NameNode directly.
pub struct InodeLister(Channel);

impl Context {
    pub fn inode_lister(&self, url: &HdfsUrl) -> Result<InodeLister, Problem> {
        let authority = self.qualify(url)?.authority;
        let NameNodes { addresses, token_services } = self.name_nodes(&authority);
        let needs_token =
            matches!(self.login, Login::Container | Login::Tokens(_)) && self.config.has_kerberos();
        let credentials = if needs_token {
            let token = Tokens::of_this_process()?.for_name_node(&token_services).cloned();
            Credentials::Token(
                token.ok_or_else(|| Problem::new(format!("the job has no token for {authority}")))?,
            )
        } else {
            self.credentials(ServicePrincipal::of_name_node(&self.config))
        };
        Ok(InodeLister(self.channel("the NameNode", NAME_NODE_PROTOCOL, addresses, credentials)))
    }
}

impl InodeLister {
    /// Returns the files in a folder, keyed by path. A file lists itself, and a missing path lists nothing.
    pub async fn list(&mut self, path: &str) -> Result<HashMap<String, File>, Problem> {
        let mut request =
            ListingRequest { path: path.to_owned(), start_after: Vec::new(), need_location: false };
        let mut found = HashMap::new();
        loop {
            let reply: ListingReply = self.0.call("getListing", &request).await?;
            let page = reply.page.unwrap_or_default();
            for file in page.files {
                request.start_after.clone_from(&file.name);
                let file_path = match String::from_utf8_lossy(&file.name).as_ref() {
                    "" => path.to_owned(),
                    name => format!("{}/{name}", path.trim_end_matches('/')),
                };
                found.insert(file_path, file);
            }
            if page.remaining == 0 {
                return Ok(found);
            }
        }
    }
}

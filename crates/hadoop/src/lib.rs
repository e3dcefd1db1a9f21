//! Hadoop without a JVM: its configuration, security and IPC, YARN's three protocols, and HDFS.

mod config;
mod context;
mod error;
mod hdfs;
mod ipc;
mod mount_table;
mod sasl;
mod short_name;
mod tokens;
mod umask;
pub mod yarn;

pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/hadoop.rs"));
}

pub use crate::config::HadoopConfig;
pub use crate::context::{Context, Keytab, TokenRenewal};
pub use crate::error::Error;
pub use crate::hdfs::{FileStatus, Hdfs, HdfsReader, HdfsWriter};
pub use crate::tokens::Tokens;

//! Flink's jobs on the YARN lab.

use crate::flink::tools;
use crate::support::User;

pub fn prepare(user: &mut User) -> String {
    user.variables.push(("FLINK_HOME", tools().join("home").into()));
    user.variables.push(("HADOOP_CLASSPATH", crate::lab::control("classpath").trim().into()));
    format!("hdfs://{}/shared", user.place.folder)
}

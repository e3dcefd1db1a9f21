//! Writing Kubernetes objects as JSON, which reads like the manifests that users know.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Object;

/// A field that the type does not have is dropped in silence, so the snapshot tests show every object whole.
pub fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("our own objects fit the API's types")
}

/// The reference is no controller and does not block deletion. Either would need more rights, or make the Job count
/// the pod as one of its own.
pub fn owner_reference<K: Object>(owner: &K) -> OwnerReference {
    typed(
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "name": owner.name_any(), "uid": owner.uid()}),
    )
}

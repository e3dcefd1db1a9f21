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

/// The reference does not block deletion, which would need more rights.
pub fn owner_reference<K: Object>(owner: &K) -> OwnerReference {
    typed(
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "name": owner.name_any(), "uid": owner.uid()}),
    )
}

/// `kubectl drain` evicts a pod only if it has a controller. A Job must not be that, or it would count the pod as its own.
pub fn controller_reference<K: Object>(owner: &K) -> OwnerReference {
    OwnerReference { controller: Some(true), ..owner_reference(owner) }
}

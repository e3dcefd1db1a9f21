//! How the launcher gets into a pod: in an image of its own, or uploaded and unpacked in a stock image.

use k8s_openapi::api::core::v1::{Container, Pod};
use launcher_config::{Config, options};
use launcher_model::Problem;
use launcher_runtime::binary::architecture;
use serde_json::{Value, json};

use crate::binary::Binary;
use crate::json::typed;
use crate::names::{CONTAINER, users_metadata};

const UNPACK_SCRIPT: &str = include_str!("delivery/unpack.sh");
/// The script has these three names too.
const BINARY: &str = "/launcher/bin/launcher";
pub const PACKED_FOLDER: &str = "/launcher/packed";
const SOURCE_VARIABLE: &str = "LAUNCHER_BINARY_FROM";

const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

pub struct Delivery {
    /// The JobManager runs in this image, and so do tasks that name no other.
    pub image: String,
    /// This is `None` if the image has the launcher.
    pub upload: Option<Binary>,
}

/// Where a pod gets an uploaded launcher.
#[derive(Clone, Copy)]
pub enum Source {
    ConfigMaps,
    /// Each node would load the ConfigMaps from the API server, so the pods that a JobManager starts come to it.
    JobManager,
}

/// The container that runs the launcher.
pub struct MainContainer<'a> {
    pub image: &'a str,
    /// What follows the launcher in its command.
    pub arguments: Vec<String>,
    pub may_start_in_shell: bool,
    /// Whether the launcher's command is given to the image's entry point, and does not replace it.
    pub keeps_entrypoint: bool,
    /// The settings of an init container, for the case that it needs one.
    pub init_container: Value,
}

impl Delivery {
    pub fn choose(config: &Config) -> Result<Self, Problem> {
        Ok(match config.find(&options::LAUNCHER_IMAGE) {
            Some(image) => Self { image: image.0, upload: None },
            None => Self {
                image: config.get(&options::BASE_IMAGE).0,
                upload: Some(Binary::read(users_metadata(config))?),
            },
        })
    }

    /// The launcher's name in a container of this image.
    fn program(&self, image: &str) -> &'static str {
        if self.upload.is_none() && image == self.image { "launcher" } else { BINARY }
    }

    /// Returns the part of a pod that starts the launcher.
    pub fn overlay(&self, main: MainContainer<'_>, source: Source) -> Pod {
        let command = [vec![self.program(main.image).to_owned()], main.arguments].concat();
        let mut container = json!({"name": CONTAINER, "image": main.image, "command": command});
        if self.upload.is_none() && main.image == self.image {
            return typed(json!({"spec": {"containers": [container]}}));
        }
        let installer = self.installer(source);
        let mut spec = json!({"volumes": installer.volumes});
        if main.image == self.image && main.may_start_in_shell && !main.keeps_entrypoint {
            // One container does both, which saves the second that an init container takes.
            container["command"] = json!([installer.command, command].concat());
            container["env"] = json!(installer.variables);
            container["volumeMounts"] = json!(installer.mounts);
        } else {
            // The user's image may lack the tools, so an init container puts the launcher in a shared folder.
            let mut init = main.init_container;
            init["name"] = "install-launcher".into();
            init["image"] = json!(self.image);
            init["command"] = json!(installer.command);
            init["env"] = json!(installer.variables);
            init["volumeMounts"] = json!(installer.mounts);
            spec["initContainers"] = json!([init]);
            container["volumeMounts"] = json!([binary_mount()]);
            if main.keeps_entrypoint {
                container["args"] = container["command"].take();
            }
        }
        spec["containers"] = json!([container]);
        typed(json!({"spec": spec}))
    }

    fn installer(&self, source: Source) -> Installer {
        let mut installer = Installer {
            command: ["launcher", "internal", "install", BINARY].map(str::to_owned).into(),
            variables: None,
            mounts: vec![binary_mount()],
            volumes: vec![json!({"name": "launcher-bin", "emptyDir": {}})],
        };
        let Some(binary) = &self.upload else { return installer };
        installer.command = ["sh", "-c", UNPACK_SCRIPT, "unpack", &binary.sha256].map(str::to_owned).into();
        match source {
            Source::ConfigMaps => {
                let part = |number| json!({"configMap": {"name": binary.part_name(number)}});
                let parts: Vec<_> = (0..binary.part_count()).map(part).collect();
                installer.volumes.push(json!({"name": "launcher-packed", "projected": {"sources": parts}}));
                installer.mounts.push(json!({"name": "launcher-packed", "mountPath": PACKED_FOLDER}));
            }
            Source::JobManager => installer.variables = Some(json!([{"name": SOURCE_VARIABLE}])),
        }
        installer
    }

    /// Has the pod ask for a node that can run the launcher.
    pub fn select_nodes(&self, pod: &mut Pod) {
        let spec = pod.spec.get_or_insert_default();
        let has_affinity = spec.affinity.as_ref().is_some_and(|affinity| affinity.node_affinity.is_some());
        let selector = spec.node_selector.get_or_insert_default();
        // An image may be built for other nodes than this client's kind, and a user who chooses nodes knows best.
        if self.upload.is_some() || (selector.is_empty() && !has_affinity) {
            selector.insert(ARCHITECTURE_LABEL.to_owned(), architecture().to_owned());
        }
        selector.insert("kubernetes.io/os".to_owned(), "linux".to_owned());
    }

    /// Refuses a pod that asks for nodes which cannot run the uploaded launcher.
    pub fn check_nodes(&self, custom: &Pod) -> Result<(), Problem> {
        let wanted =
            custom.spec.as_ref().and_then(|spec| spec.node_selector.as_ref()?.get(ARCHITECTURE_LABEL));
        match wanted {
            Some(wanted) if self.upload.is_some() && wanted != architecture() => {
                let message =
                    format!("the pods ask for {wanted} nodes, and this launcher is for {}", architecture());
                let hint = format!(
                    "submit from such a machine, or name an image for them in `{}`",
                    options::LAUNCHER_IMAGE.key
                );
                Err(Problem::new(message).hint(hint))
            }
            _ => Ok(()),
        }
    }
}

/// Debian's shell drops each variable whose name it cannot spell, such as `my.option`.
pub fn survives_shell(container: &Container) -> bool {
    let is_plain = |name: &str| {
        !name.starts_with(|first: char| first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    container.env_from.as_ref().is_none_or(Vec::is_empty)
        && container.env.iter().flatten().all(|variable| is_plain(&variable.name))
}

/// What a container needs in order to put the launcher at [`BINARY`].
struct Installer {
    command: Vec<String>,
    variables: Option<Value>,
    mounts: Vec<Value>,
    volumes: Vec<Value>,
}

fn binary_mount() -> Value {
    json!({"name": "launcher-bin", "mountPath": "/launcher/bin"})
}

/// Tells a pod whose source is the JobManager where that listens.
pub fn set_source(pod: &mut Pod, host: &str, port: u16) {
    let spec = pod.spec.get_or_insert_default();
    let containers = spec.init_containers.iter_mut().flatten().chain(&mut spec.containers);
    for variable in containers.flat_map(|container| container.env.iter_mut().flatten()) {
        if variable.name == SOURCE_VARIABLE {
            variable.value = Some(format!("{host}/{port}"));
        }
    }
}

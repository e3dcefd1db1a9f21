//! Finds the login that Docker or Podman has stored for a registry.

use std::fs::File;
use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential, get_credential_from_reader};
use launcher_model::Problem;
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;

/// Docker keeps the login of its own registry under this address.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// Azure's registries take an identity token as the password of this user.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub fn find(image: &Reference) -> Result<RegistryAuth, Problem> {
    let registry = image.registry();
    for (path, server) in places(registry) {
        let Ok(file) = File::open(&path) else { continue };
        let cause = match get_credential_from_reader(file, server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(RegistryAuth::Basic(user, password));
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                return Ok(RegistryAuth::Basic(TOKEN_USER.to_owned(), token));
            }
            Err(Error::NoCredentialConfigured) => continue,
            // This is how a helper says that it has none.
            Err(Error::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => continue,
            // A helper's stdout may hold a secret.
            Err(Error::HelperFailure { helper, stderr, .. }) => format!("{helper} failed: {}", stderr.trim()),
            Err(Error::ConfigReadError) => "it is not JSON as Docker writes it".to_owned(),
            Err(other) => other.to_string(),
        };
        let problem =
            Problem::new(format!("cannot get the login for {registry} from {}: {cause}", path.display()));
        return Err(problem.hint("mend that file or its helper, or log in again"));
    }
    Ok(RegistryAuth::Anonymous)
}

/// Returns the files that may hold a login, each with the registry's name in it.
fn places(registry: &str) -> Vec<(PathBuf, &str)> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let home = std::env::home_dir().unwrap_or_default();
    let docker = variable("DOCKER_CONFIG").unwrap_or_else(|| home.join(".docker"));
    let podman = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        Some(home.join(".config/containers/auth.json")),
    ];
    let mut places =
        vec![(docker.join("config.json"), if registry == "docker.io" { DOCKER_HUB } else { registry })];
    places.extend(podman.into_iter().flatten().map(|file| (file, registry)));
    places
}

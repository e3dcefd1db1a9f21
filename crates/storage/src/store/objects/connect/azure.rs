//! The variables and the login of Azure's command line, where the library's own settings are absent.

use std::collections::HashMap;
use std::path::PathBuf;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

/// `container` may name its account, as in `data@account.dfs.core.windows.net`.
pub fn configure(
    mut builder: MicrosoftAzureBuilder,
    container: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> MicrosoftAzureBuilder {
    let mut parts = connection_string(&variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default());
    // Its endpoint would take the requests for another account to its own.
    let named_account =
        container.split(['@', '.']).nth(1).map(str::to_owned).or(builder.get_config_value(&Key::AccountName));
    if named_account.is_some_and(|account| Some(&account) != parts.get("accountname")) {
        parts.clear();
    }
    let part = |name: &str| parts.get(name).cloned();
    let in_other_cloud =
        || Some(format!("https://{}.blob.{}", part("accountname")?, part("endpointsuffix")?));
    let mut settings = vec![
        (Key::AccountName, part("accountname").or(variable("AZURE_STORAGE_ACCOUNT"))),
        (Key::Endpoint, part("blobendpoint").or_else(in_other_cloud)),
    ];
    if [Key::AccessKey, Key::SasKey, Key::Token].iter().all(|key| builder.get_config_value(key).is_none()) {
        settings.push((Key::AccessKey, part("accountkey").or(variable("AZURE_STORAGE_KEY"))));
        settings.push((Key::SasKey, part("sharedaccesssignature")));
    }
    for (key, value) in settings {
        if let Some(value) = value
            && builder.get_config_value(&key).is_none()
        {
            builder = builder.with_config(key, value);
        }
    }
    // The library prefers every other credential to the command line's, but for a managed identity.
    if variable("AZURE_USE_AZURE_CLI").is_none() && has_logged_in(&variable) {
        builder = builder.with_use_azure_cli(true);
    }
    builder
}

/// Returns its parts by their names in lower case.
fn connection_string(text: &str) -> HashMap<String, String> {
    let pairs = text.split(';').filter_map(|part| part.split_once('='));
    let mut parts: HashMap<_, _> =
        pairs.map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().to_owned())).collect();
    // One with a signature names its account only in the endpoint.
    let in_endpoint = parts.get("blobendpoint").and_then(|url| url.split_once("://")?.1.split('.').next());
    if let Some(account) = in_endpoint.map(str::to_owned) {
        parts.entry("accountname".to_owned()).or_insert(account);
    }
    parts
}

/// `az login` lists the user's subscriptions in this file, and `az logout` leaves the list empty.
fn has_logged_in(variable: impl Fn(&str) -> Option<String>) -> bool {
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".azure"));
    let Some(folder) = variable("AZURE_CONFIG_DIR").map(PathBuf::from).or_else(in_home) else { return false };
    let text = std::fs::read_to_string(folder.join("azureProfile.json")).unwrap_or_default();
    let profile: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    profile["subscriptions"].get(0).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(builder: MicrosoftAzureBuilder, variables: &[(&str, &str)]) -> [String; 4] {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string());
        let builder = configure(builder, "data", variable);
        [Key::AccountName, Key::Endpoint, Key::AccessKey, Key::SasKey]
            .map(|key| builder.get_config_value(&key).unwrap_or_default())
    }

    #[test]
    fn a_connection_string_serves_only_its_own_account() {
        let variable =
            |name: &str| name.ends_with("STRING").then(|| "BlobEndpoint=https://prod.example".to_owned());
        let endpoint = |container| {
            configure(MicrosoftAzureBuilder::new(), container, variable).get_config_value(&Key::Endpoint)
        };
        assert_eq!(endpoint("data@prod.dfs.core.windows.net").unwrap(), "https://prod.example");
        assert_eq!(endpoint("data@test.dfs.core.windows.net"), None);
    }

    #[test]
    fn the_command_line_s_variables_serve_unless_the_library_s_do() {
        let new = MicrosoftAzureBuilder::new;
        let plain = [("AZURE_STORAGE_ACCOUNT", "a"), ("AZURE_STORAGE_KEY", "k==")];
        assert_eq!(settings(new(), &plain), ["a", "", "k==", ""]);
        assert_eq!(
            settings(new().with_account("b").with_config(Key::SasKey, "s"), &plain),
            ["b", "", "", "s"]
        );

        let with_key = "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=k==;EndpointSuffix=core.chinacloudapi.cn";
        assert_eq!(
            settings(new(), &[("AZURE_STORAGE_CONNECTION_STRING", with_key)]),
            ["a", "https://a.blob.core.chinacloudapi.cn", "k==", ""]
        );
        let with_sas = "BlobEndpoint=https://a.example/;SharedAccessSignature=sv=1&sig=x;";
        assert_eq!(
            settings(new(), &[("AZURE_STORAGE_CONNECTION_STRING", with_sas)]),
            ["a", "https://a.example/", "", "sv=1&sig=x"]
        );
    }
}

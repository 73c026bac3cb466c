//! Reads the standard `OTEL_*` variables that the SDK leaves to the program.

use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use opentelemetry::KeyValue;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};

use super::NAME;
use super::exporter::Exporter;
use crate::config::Config;

/// The export's own timeout does not cover the handshake, which could otherwise hang for good.
const TLS_HANDSHAKE: Duration = Duration::from_secs(10);

/// `None` unless the variables ask for it.
pub(super) fn span_exporter() -> Result<Option<Exporter<SpanExporter>>> {
    let signal = Signal("TRACES");
    let build = || {
        Ok(signal
            .secure(SpanExporter::builder().with_tonic())?
            .build()?)
    };
    let wanted = signal.is_wanted()?;
    wanted.then(|| Exporter::new("traces", build)).transpose()
}

/// `None` unless the variables ask for it.
pub(super) fn metric_exporter() -> Result<Option<Exporter<MetricExporter>>> {
    let signal = Signal("METRICS");
    let build = || {
        Ok(signal
            .secure(MetricExporter::builder().with_tonic())?
            .build()?)
    };
    let wanted = signal.is_wanted()?;
    wanted.then(|| Exporter::new("metrics", build)).transpose()
}

/// Says which node this is. The variables override any of it.
pub(super) fn resource(config: &Config) -> Resource {
    let ours = [
        KeyValue::new("service.name", NAME),
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        KeyValue::new(
            "service.instance.id",
            format!("{}/{}", config.cluster, config.id),
        ),
        KeyValue::new("electd.cluster", config.cluster.clone()),
        KeyValue::new("electd.node.id", i64::from(config.id.0)),
        KeyValue::new("electd.node.name", config.name.clone()),
    ];
    let named = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder_empty()
        .with_attributes(ours)
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(named)
        .build()
}

/// A signal, as the variables spell it.
struct Signal(&'static str);

impl Signal {
    fn is_wanted(&self) -> Result<bool> {
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| is_true(&value)) {
            return Ok(false);
        }
        let name = format!("OTEL_{}_EXPORTER", self.0);
        let wanted = match variable(&name).map(|list| list.to_ascii_lowercase()) {
            None => self.setting("ENDPOINT").is_some(),
            Some(list) if list.split(',').any(|item| item.trim() == "otlp") => true,
            // Prometheus is served in any case.
            Some(list) if list == "none" || list == "prometheus" => false,
            Some(list) => bail!("{name} is {list:?}, but electd supports only otlp and none"),
        };
        if wanted && let Some((name, protocol)) = self.setting("PROTOCOL") {
            ensure!(
                protocol.eq_ignore_ascii_case("grpc"),
                "{name} is {protocol:?}, but electd supports only grpc (usually on port 4317)"
            );
        }
        Ok(wanted)
    }

    /// The exporter speaks TLS by itself, but would trust no one.
    fn secure<B: WithTonicConfig + WithExportConfig>(&self, builder: B) -> Result<B> {
        let Some((_, endpoint)) = self.setting("ENDPOINT") else {
            return Ok(builder);
        };
        let is_plaintext = match endpoint.split_once("://") {
            Some((scheme, _)) => scheme.eq_ignore_ascii_case("http"),
            None => (self.setting("INSECURE")).is_some_and(|(_, value)| is_true(&value)),
        };
        let builder = builder.with_endpoint(endpoint);
        if is_plaintext {
            return Ok(builder);
        }
        let tls = match self.file("CERTIFICATE")? {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let tls = match (self.file("CLIENT_CERTIFICATE")?, self.file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => tls.identity(Identity::from_pem(certificate, key)),
            (None, None) => tls,
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY go together"),
        };
        Ok(builder.with_tls_config(tls.timeout(TLS_HANDSHAKE)))
    }

    fn file(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let read =
            |(name, path)| fs::read(&path).with_context(|| format!("{name}: cannot read {path:?}"));
        self.setting(key).map(read).transpose()
    }

    /// The name and value of this signal's own variable, or else of the one for all signals.
    fn setting(&self, key: &str) -> Option<(String, String)> {
        let own = format!("OTEL_EXPORTER_OTLP_{}_{key}", self.0);
        let mut names = [own, format!("OTEL_EXPORTER_OTLP_{key}")].into_iter();
        names.find_map(|name| variable(&name).map(|value| (name, value)))
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

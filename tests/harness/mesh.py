"""Gives a real Envoy the configuration that Istio or Envoy Gateway would make from our manifests.

This follows those control planes' translators, for the fields that the manifests use. Only addresses, the issuer's keys
and the module's location are replaced by local ones.
"""

import json

import yaml

from harness.gateway import Gateway, shared_issuer
from stack.artifacts import ROOT, filter_module, gate_module
from stack.envoy_config import JWT_FILTER, wasm_filter

ISTIO = ROOT / "envoy/istio"
ENVOY_GATEWAY = ROOT / "envoy/envoy-gateway"
BUFFER_LIMIT = 32 * 1024
MODULES = {"mcp-identity-filter": filter_module, "mcp-tool-gate": gate_module}
ISTIO_CONTEXTS = {"sidecar": "SIDECAR_INBOUND", "gateway": "GATEWAY", "waypoint": "WAYPOINT"}


def read(*paths):
    return [manifest for path in paths for manifest in yaml.safe_load_all(path.read_text())]


def kustomized(folder, plugin=None, without=()):
    """The folder's manifests. `plugin` names a file to use in place of wasm-plugin.yaml."""
    names = read(folder / "kustomization.yaml")[0]["resources"]
    names = [plugin if plugin and name == "wasm-plugin.yaml" else name for name in names if name not in without]
    return read(*(folder / name for name in names))


def specs(manifests, *kinds):
    return [manifest["spec"] for manifest in manifests if manifest["kind"] in kinds]


def _module(image):
    return MODULES[image.rpartition("/")[2].partition(":")[0]]()


def _provider(rule, **fields):
    keys = {"inline_string": json.dumps(shared_issuer().jwks)}
    return {"issuer": rule["issuer"], "audiences": rule.get("audiences", []), "local_jwks": keys, **fields}


def _any_of(providers, otherwise):
    requirements = [*({"provider_name": name} for name in providers), *otherwise]
    return {"requires_any": {"requirements": requirements}} if len(requirements) > 1 else requirements[0]


def _trace(config, cluster, percent, tags, upstream_span, by_request_id=True):
    """Starts from nothing, so that no setting of envoy.yaml can make up for one that a manifest lacks."""
    config.cluster("collector")["name"] = cluster
    del config.manager["early_header_mutation_extensions"]
    config.manager["request_id_extension"]["typed_config"]["use_request_id_for_trace_sampling"] = by_request_id
    tracer = {
        "@type": config.tracer["@type"],
        "grpc_service": {"envoy_grpc": {"cluster_name": cluster, "authority": "collector"}},
    }
    config.manager["tracing"] = {
        "provider": {"name": "envoy.tracers.opentelemetry", "typed_config": tracer},
        "random_sampling": {"value": percent},
        "spawn_upstream_span": upstream_span,
        "custom_tags": [{"tag": tag, "value": value} for tag, value in tags.items()],
    }


def _merge(target, patch):
    """Protobuf's merge: lists grow, and a nested Any is replaced whole."""
    for name, value in patch.items():
        if isinstance(value, dict) and name in target and "@type" not in value:
            _merge(target[name], value)
        else:
            target[name] = target.get(name, []) + value if isinstance(value, list) else value


def _apply_envoy_filter(config, spec, context):
    extensions = {}
    for patch in spec["configPatches"]:
        match, value = patch.get("match", {}), patch["patch"]["value"]
        if match.get("context", context) != context:
            continue
        named = match.get("listener", {}).get("filterChain", {}).get("filter", {}).get("subFilter", {}).get("name")
        match patch["applyTo"], patch["patch"]["operation"]:
            case "NETWORK_FILTER", "MERGE":
                _merge(config.manager, value["typed_config"])
            case "HTTP_FILTER", "MERGE":
                _merge(config.http_filter(named)["typed_config"], value["typed_config"])
            case "VIRTUAL_HOST", "MERGE":
                _merge(config.virtual_host, value)
            case "EXTENSION_CONFIG", "ADD":
                machine = value["typed_config"]["config"]["vm_config"]
                machine["code"] = {"local": {"filename": str(_module(machine["code"]["remote"]["http_uri"]["uri"]))}}
                extensions[value["name"]] = value
            case "HTTP_FILTER", "INSERT_AFTER":
                at = config.http_filters.index(config.http_filter(named)) + 1
                config.http_filters.insert(at, extensions[value["name"]])
            case unknown:
                raise NotImplementedError(unknown)


def as_istio(config, manifests, proxy):
    """`proxy` is sidecar, gateway or waypoint."""
    rules = [rule for spec in specs(manifests, "RequestAuthentication") for rule in spec["jwtRules"]]
    providers = {
        f"origins-{index}": _provider(
            rule,
            forward=rule.get("forwardOriginalToken", False),
            payload_in_metadata="payload",
            normalize_payload_in_metadata={"space_delimited_claims": ["scope", "permission"]},
        )
        for index, rule in enumerate(rules)
    }
    if providers:
        config.jwt_authn["providers"] = providers
        config.jwt_authn["rules"] = [
            {"match": {"prefix": "/"}, "requires": _any_of(providers, [{"allow_missing": {}}])}
        ]
    else:
        config.http_filters.remove(config.http_filter(JWT_FILTER))

    plugins = sorted(specs(manifests, "WasmPlugin", "TrafficExtension"), key=lambda spec: -spec.get("priority", 0))
    for index, spec in enumerate(plugins):
        wasm = spec.get("wasm", spec)
        policy = wasm.get("failStrategy", "FAIL_CLOSE").replace("CLOSE", "CLOSED")
        plugin = wasm_filter(f"plugin-{index}", _module(wasm["url"]), wasm["pluginConfig"], failure_policy=policy)
        config.http_filters.insert(0 if spec.get("phase") == "AUTHN" else -1, plugin)

    (tracing,) = specs(manifests, "Telemetry")[0]["tracing"]
    known = read(ISTIO / "mesh-config.yaml")[0]["meshConfig"]["extensionProviders"]
    (collector,) = [entry["opentelemetry"] for entry in known if entry["name"] == tracing["providers"][0]["name"]]
    tags = {tag: source["formatter"]["value"] for tag, source in tracing["customTags"].items()}
    cluster = f"outbound|{collector['port']}||{collector['service']}"
    percent, by_request_id = (
        tracing.get("randomSamplingPercentage", 1),
        tracing.get("useRequestIdForTraceSampling", True),
    )
    _trace(config, cluster, percent, tags, proxy == "gateway", by_request_id)

    for spec in specs(manifests, "EnvoyFilter"):
        _apply_envoy_filter(config, spec, ISTIO_CONTEXTS[proxy])


def as_envoy_gateway(config, manifests):
    """Filters are off by default there, and each route turns its own on."""
    config.manager["use_remote_address"] = True
    (route,) = config.virtual_host["routes"]
    jwt = specs(manifests, "SecurityPolicy")[0]["jwt"]
    providers = {
        rule["name"]: _provider(rule, forward=True, payload_in_metadata=rule["name"]) for rule in jwt["providers"]
    }
    lenience = [{"allow_missing_or_failed": {}}] * jwt.get("failOpen", 0) + [{"allow_missing": {}}] * jwt.get(
        "optional", 0
    )
    del config.jwt_authn["rules"]
    config.jwt_authn.update(providers=providers, requirement_map={"route": _any_of(providers, lenience)})
    per_route = "type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.PerRouteConfig"
    route["typed_per_filter_config"] = {JWT_FILTER: {"@type": per_route, "requirement_name": "route"}}

    for wasm in specs(manifests, "EnvoyExtensionPolicy")[0]["wasm"]:
        policy = "FAIL_OPEN" if wasm.get("failOpen") else "FAIL_CLOSED"
        plugin = wasm_filter(wasm["name"], _module(wasm["code"]["image"]["url"]), wasm["config"], failure_policy=policy)
        config.http_filters.insert(-1, {**plugin, "disabled": True})
        enabled = {"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {}}
        route["typed_per_filter_config"][wasm["name"]] = enabled

    tracing = specs(manifests, "EnvoyProxy")[0]["telemetry"]["tracing"]
    always_on = config.tracer["sampler"]
    _trace(config, "tracing", tracing.get("samplingRate", 100), tracing["tags"], upstream_span=True)
    if tracing["provider"].get("openTelemetry", {}).get("sampler") == {"type": "AlwaysOn"}:
        config.tracer["sampler"] = always_on


def mesh_gateway(translate, *arguments, **options):
    """A Gateway with the collector, set up by `as_istio` or `as_envoy_gateway`."""
    return Gateway(
        collector=True,
        module=False,
        buffer_limit=BUFFER_LIMIT,
        edit=lambda config: translate(config, *arguments),
        **options,
    )

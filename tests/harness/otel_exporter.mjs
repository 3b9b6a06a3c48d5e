// Exports one MCP span with OpenTelemetry's JavaScript SDK. Arguments: grpc, http or proto; a URL; a compression.
import { BasicTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";

const [protocol, url, compression] = process.argv.slice(1);
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${protocol}`);
const exporter = new OTLPTraceExporter({ url, compression });
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });

const attributes = { "mcp.client.name": "cline", "mcp.auth.tenant": "acme", count: 5893, ratio: 0.5, tags: ["a"] };
provider.getTracer("test").startSpan("tools/call search", { attributes }).end();
await provider.forceFlush();
await provider.shutdown();

export default {
  // The SDK's "use client" lines mean nothing without a server.
  build: { rolldownOptions: { checks: { moduleLevelDirective: false } } },
  // The Host header is passed on unchanged, so `sinan dev` still refuses pages of any other origin.
  server: { proxy: { "/v1/": { target: process.env.SINAN_URL ?? "http://127.0.0.1:8000" } } },
};

// node drive.mjs CLIENT SCRIPT OPTIONS: runs a script of that client's module, and prints what it returns as JSON.
const [client, script, options] = process.argv.slice(2);
const module = await import(/^ai\d$/.test(client) ? "./ai-sdk.mjs" : `./${client}.mjs`);
console.log(JSON.stringify(await module[script]({ client, ...JSON.parse(options) })));

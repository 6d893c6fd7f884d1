// Tools that run in this page. The run pauses until the page has sent their result.
type BrowserTool = { description: string; parameters: object; run: (input: unknown) => unknown };

export const browserTools: Record<string, BrowserTool> = {
  get_local_time: {
    description: "Get the customer's local time and time zone.",
    parameters: { type: "object", properties: {} },
    run: () => ({ time: new Date().toLocaleString(), zone: Intl.DateTimeFormat().resolvedOptions().timeZone }),
  },
};

export const toolDescriptions = Object.fromEntries(
  Object.entries(browserTools).map(([name, { description, parameters }]) => [name, { description, parameters }]),
);

// @grafana/data expects a browser as soon as it is loaded, so import this first.

const { JSDOM } = require("jsdom") as { JSDOM: new (html: string, options: { url: string }) => { window: Window } };

const { window } = new JSDOM("", { url: "http://localhost/" });
for (const [name, value] of Object.entries({ window, document: window.document, navigator: window.navigator })) {
  Object.defineProperty(globalThis, name, { value });
}

export {};

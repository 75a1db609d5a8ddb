// Builds the dashboard's URLs. Scripts write paths from the service's root, such as /ui/runs, and this module adds the
// path prefix of a reverse proxy, if there is one.

/** The prefix, such as "/user/ada/proxy/8000", or "". This file is at /ui/static/ behind it. */
export const PREFIX = new URL("../../", import.meta.url).pathname.slice(0, -1);
/** The service's base URL as this browser sees it. Clients use the same URL. */
export const SERVICE_URL = location.origin + PREFIX;
/** This page's path, without the prefix. */
export const HERE = location.pathname.slice(PREFIX.length);

export const prefixed = (path) => (path.startsWith("/") ? PREFIX + path : path);
export const goTo = (path) => location.assign(prefixed(path));
/** Change the address bar without leaving the page. */
export const showLink = (path) => history.replaceState(history.state, "", prefixed(path));

const given = new URLSearchParams(location.search);
const REPEATABLE = ["label", "status"];

/** The URL's query parameters. `label` and `status` may be repeated, so their values are lists. */
export const parameters = Object.fromEntries(
  [...given].map(([name, value]) => [name, REPEATABLE.includes(name) ? given.getAll(name).filter(Boolean) : value]),
);
/** The id in a path such as /ui/runs/ID. */
export const subject = decodeURIComponent(HERE.split("/")[3] ?? "");

// The dashboard's own addresses. Scripts write each from the service's root, as in /ui/runs, and this adds the
// path prefix that a proxy may have put in front.

/** The prefix, such as "/user/ada/proxy/8000", or "". This file is at /ui/static/ behind it. */
export const PREFIX = new URL("../../", import.meta.url).pathname.slice(0, -1);
/** The service's address as this browser reaches it, which is also a client's. */
export const SERVICE_URL = location.origin + PREFIX;
/** This page's path, without the prefix. */
export const HERE = location.pathname.slice(PREFIX.length);

export const prefixed = (path) => (path.startsWith("/") ? PREFIX + path : path);
export const goTo = (path) => location.assign(prefixed(path));
/** Change the address bar without leaving the page. */
export const showLink = (path) => history.replaceState(history.state, "", prefixed(path));

const given = new URLSearchParams(location.search);
const REPEATABLE = ["label", "status"];

/** The link's parameters. `label` and `status` may be repeated, so they are lists, if they are there. */
export const parameters = Object.fromEntries(
  [...given].map(([name, value]) => [name, REPEATABLE.includes(name) ? given.getAll(name).filter(Boolean) : value]),
);
/** The id in a path such as /ui/runs/ID. */
export const subject = decodeURIComponent(HERE.split("/")[3] ?? "");

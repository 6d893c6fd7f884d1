// Line drawings on a grid of 20 by 20.

const PATHS = {
  archive: "M3 4h14v3.5H3zM4.5 7.5V16h11V7.5M8 11h4",
  bad: "M6.5 11H3V3.5h3.5zl3 6c1.5 0 2.2-1 2-2.4L11.2 12h4.3c1 0 1.7-.9 1.5-1.9l-1.1-5.3c-.2-.8-.8-1.3-1.6-1.3H6.5",
  clip: "M14.5 7v6a4.5 4.5 0 0 1-9 0V5.5a3 3 0 0 1 6 0V13a1.5 1.5 0 0 1-3 0V7",
  close: "M5 5l10 10M15 5L5 15",
  comment: "M3 4h14v9.5H9L5.5 17v-3.5H3z",
  copy: "M7 7h9.5v9.5H7zM13 7V3.5H3.5V13H7",
  edit: "M3.5 16.5l.8-3.6 9.2-9.2 2.8 2.8-9.2 9.2zM11.5 5.7l2.8 2.8",
  file: "M5 2.5h6.5L15 6v11.5H5zM11 2.5v4h4M7.5 11h5M7.5 14h5",
  fork: "M10 17v-6L4 4m6 7l6-7M4 8V4h4m4 0h4v4",
  good: "M6.5 9H3v7.5h3.5zl3-6c1.5 0 2.2 1 2 2.4L11.2 8h4.3c1 0 1.7.9 1.5 1.9l-1.1 5.3c-.2.8-.8 1.3-1.6 1.3H6.5",
  inbox: "M3 11l2-7h10l2 7v5H3zh4l1 2h4l1-2h4",
  menu: "M3 5h14M3 10h14M3 15h14",
  plus: "M10 4v12M4 10h12",
  redo: "M16 11.5a6.2 6.2 0 1 1-.8-5M16 2.8v4.2h-4.2",
  stop: "M5.5 5.5h9v9h-9z",
  trash: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5L5.8 17h8.4L15 5.5M8.5 9v5M11.5 9v5",
  user: "M10 3a3.2 3.2 0 1 0 .01 0zM3.5 17c.5-6.5 12.5-6.5 13 0",
};

export function icon(name) {
  const [drawing, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  drawing.setAttribute("viewBox", "0 0 20 20");
  drawing.ariaHidden = "true";
  path.setAttribute("d", PATHS[name]);
  drawing.append(path);
  return drawing;
}

export type Path = readonly PropertyKey[];

/** Something to say of a place in a YAML file. */
export interface Finding {
  readonly path: Path;
  readonly message: string;
}

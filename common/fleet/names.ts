/** Node and replica ids go into file names, certificates and URLs. */
export const idPattern = /^[a-z\d][\w.-]{0,62}$/i;

/** Of an InfiniBand port that neither a label nor a GID prefix names. Such a port joins no two nodes. */
export const unknownFabric = 'unknown';

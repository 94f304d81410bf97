export const blockingSettings = {};

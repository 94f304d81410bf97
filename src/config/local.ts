export const localSettings = {};

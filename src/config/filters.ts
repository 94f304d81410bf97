export const filterSettings = {};

/**
 * Returns SQL that gives new tables to every role that was given the lines, with the same rights.
 * Migrations include this text, so it may never change what it does.
 */
export function grantLikeLines(...tables: string[]): string {
  return `
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.line'::regclass
  loop
    execute format('grant %s on ${tables.map((table) => `inturn.${table}`).join(', ')} to %s',
      given.privilege_type, given.grantee);
  end loop;
end $$;`
}

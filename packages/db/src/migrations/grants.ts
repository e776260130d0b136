/**
 * Returns SQL that gives every role the same rights on new tables or sequences as it has on an old one.
 * Migrations include this text, so it may never change what it does.
 */
export function grantLike(old: string, ...added: string[]): string {
  return `
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.${old}'::regclass
  loop
    execute format('grant %s on ${added.map((name) => `inturn.${name}`).join(', ')} to %s',
      given.privilege_type, given.grantee);
  end loop;
end $$;`
}
